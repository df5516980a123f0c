package builtin.restricted.seccomp_test

import data.builtin.lib.fixture
import data.builtin.restricted.seccomp

test_fail_unset if {
	result := seccomp.deny with input as fixture.pod({})
	result == {fixture.on_container(
		"securityContext.seccompProfile.type",
		"securityContext.seccompProfile.type must be RuntimeDefault or Localhost, here or on the pod",
	)}
}

test_fail_unconfined if {
	result := seccomp.deny with input as fixture.context({"seccompProfile": {"type": "Unconfined"}})
	result == {fixture.on_container(
		"securityContext.seccompProfile.type",
		`securityContext.seccompProfile.type must be RuntimeDefault or Localhost, not "Unconfined"`,
	)}
}

test_success_on_the_pod if {
	result := seccomp.deny with input as fixture.pod({"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}})
	result == set()
}

test_success_windows if {
	result := seccomp.deny with input as fixture.pod({"os": {"name": "windows"}})
	result == set()
}
