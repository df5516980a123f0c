package builtin.baseline.host_process_test

import data.builtin.baseline.host_process
import data.builtin.lib.fixture

test_fail_container if {
	result := host_process.deny with input as fixture.context({"windowsOptions": {"hostProcess": true}})
	result == {fixture.on_container(
		"securityContext.windowsOptions.hostProcess",
		"securityContext.windowsOptions.hostProcess must not be true",
	)}
}

test_fail_pod if {
	result := host_process.deny with input as fixture.pod({"securityContext": {"windowsOptions": {"hostProcess": true}}})
	result == {fixture.on_pod(
		"securityContext.windowsOptions.hostProcess",
		"securityContext.windowsOptions.hostProcess must not be true",
	)}
}

test_success_false if {
	result := host_process.deny with input as fixture.context({"windowsOptions": {"hostProcess": false}})
	result == set()
}
