package builtin.restricted.proc_mount_test

import data.builtin.lib.fixture
import data.builtin.restricted.proc_mount

test_fail_even_in_a_user_namespace if {
	result := proc_mount.deny with input as fixture.pod({"hostUsers": false, "containers": [{"name": "app", "securityContext": {"procMount": "Unmasked"}}]})
	result == {fixture.on_container(
		"securityContext.procMount",
		`securityContext.procMount must be Default, not "Unmasked"`,
	)}
}

test_success_default if {
	result := proc_mount.deny with input as fixture.context({"procMount": "Default"})
	result == set()
}
