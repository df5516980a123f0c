package builtin.baseline.seccomp_test

import data.builtin.baseline.seccomp
import data.builtin.lib.fixture

test_fail_unconfined if {
	result := seccomp.deny with input as fixture.pod({"securityContext": {"seccompProfile": {"type": "Unconfined"}}})
	result == {fixture.on_pod(
		"securityContext.seccompProfile.type",
		`securityContext.seccompProfile.type must be RuntimeDefault or Localhost, not "Unconfined"`,
	)}
}

test_success_localhost if {
	result := seccomp.deny with input as fixture.context({"seccompProfile": {"type": "Localhost"}})
	result == set()
}

test_success_unset if {
	result := seccomp.deny with input as fixture.pod({})
	result == set()
}
