package builtin.harden.seccomp_test

import data.builtin.harden.seccomp
import data.builtin.lib.fixture

test_fills_unset if {
	result := seccomp.patch with input as fixture.pod({})
	result == {fixture.filled(["seccompProfile"], {"type": "RuntimeDefault"})}
}

test_keeps_what_the_pod_says if {
	result := seccomp.patch with input as fixture.pod({"securityContext": {"seccompProfile": {"type": "Localhost"}}})
	result == set()
}

test_skips_windows if {
	result := seccomp.patch with input as fixture.pod({"os": {"name": "windows"}})
	result == set()
}
