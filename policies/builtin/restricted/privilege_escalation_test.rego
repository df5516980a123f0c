package builtin.restricted.privilege_escalation_test

import data.builtin.lib.fixture
import data.builtin.restricted.privilege_escalation

test_fail_unset if {
	result := privilege_escalation.deny with input as fixture.pod({})
	result == {fixture.on_container(
		"securityContext.allowPrivilegeEscalation",
		"securityContext.allowPrivilegeEscalation must be false",
	)}
}

test_fail_true if {
	result := privilege_escalation.deny with input as fixture.context({"allowPrivilegeEscalation": true})
	result == {fixture.on_container(
		"securityContext.allowPrivilegeEscalation",
		"securityContext.allowPrivilegeEscalation must be false",
	)}
}

test_success_false if {
	result := privilege_escalation.deny with input as fixture.context({"allowPrivilegeEscalation": false})
	result == set()
}

test_success_windows if {
	result := privilege_escalation.deny with input as fixture.pod({"os": {"name": "windows"}})
	result == set()
}
