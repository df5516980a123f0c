package builtin.baseline.proc_mount_test

import data.builtin.baseline.proc_mount
import data.builtin.lib.fixture

test_fail_unmasked if {
	result := proc_mount.deny with input as fixture.context({"procMount": "Unmasked"})
	result == {fixture.on_container(
		"securityContext.procMount",
		`securityContext.procMount must be Default, not "Unmasked"`,
	)}
}

test_success_default if {
	result := proc_mount.deny with input as fixture.context({"procMount": "Default"})
	result == set()
}

test_success_user_namespace if {
	result := proc_mount.deny with input as fixture.pod({"hostUsers": false, "containers": [{"name": "app", "securityContext": {"procMount": "Unmasked"}}]})
	result == set()
}
