package builtin.harden.privilege_escalation_test

import data.builtin.harden.privilege_escalation
import data.builtin.lib.fixture

test_fills_unset if {
	result := privilege_escalation.patch with input as fixture.pod({})
	result == {fixture.filled(["allowPrivilegeEscalation"], false)}
}

test_keeps_true if {
	result := privilege_escalation.patch with input as fixture.context({"allowPrivilegeEscalation": true})
	result == set()
}

test_skips_privileged if {
	result := privilege_escalation.patch with input as fixture.context({"privileged": true})
	result == set()
}

test_skips_sys_admin if {
	result := privilege_escalation.patch with input as fixture.context({"capabilities": {"add": ["CAP_SYS_ADMIN"]}})
	result == set()
}

test_skips_windows if {
	result := privilege_escalation.patch with input as fixture.pod({"os": {"name": "windows"}})
	result == set()
}
