package builtin.baseline.sysctls_test

import data.builtin.baseline.sysctls
import data.builtin.lib.fixture

test_fail_unsafe if {
	result := sysctls.deny with input as fixture.pod({"securityContext": {"sysctls": [{"name": "kernel.msgmax"}]}})
	result == {fixture.on_pod(
		"securityContext.sysctls[0]",
		`securityContext.sysctls must not include "kernel.msgmax"`,
	)}
}

test_success_safe if {
	result := sysctls.deny with input as fixture.pod({"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_rmem"}]}})
	result == set()
}
