package builtin.restricted.run_as_non_root_test

import data.builtin.lib.fixture
import data.builtin.restricted.run_as_non_root

test_fail_unset if {
	result := run_as_non_root.deny with input as fixture.pod({})
	result == {fixture.on_container(
		"securityContext.runAsNonRoot",
		"securityContext.runAsNonRoot must be true, here or on the pod",
	)}
}

test_fail_false if {
	result := run_as_non_root.deny with input as fixture.context({"runAsNonRoot": false})
	result == {fixture.on_container(
		"securityContext.runAsNonRoot",
		"securityContext.runAsNonRoot must not be false",
	)}
}

test_success_on_the_container if {
	result := run_as_non_root.deny with input as fixture.context({"runAsNonRoot": true})
	result == set()
}

test_success_on_the_pod if {
	result := run_as_non_root.deny with input as fixture.pod({"securityContext": {"runAsNonRoot": true}})
	result == set()
}

test_success_user_namespace if {
	result := run_as_non_root.deny with input as fixture.pod({"hostUsers": false})
	result == set()
}
