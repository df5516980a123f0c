package builtin.restricted.capabilities_test

import data.builtin.lib.fixture
import data.builtin.restricted.capabilities

test_fail_nothing_dropped if {
	result := capabilities.deny with input as fixture.pod({})
	result == {fixture.on_container(
		"securityContext.capabilities.drop",
		`securityContext.capabilities.drop must include "ALL"`,
	)}
}

test_fail_added if {
	result := capabilities.deny with input as fixture.context({"capabilities": {"drop": ["ALL"], "add": ["CHOWN"]}})
	result == {fixture.on_container(
		"securityContext.capabilities.add[0]",
		`securityContext.capabilities.add must not include "CHOWN"`,
	)}
}

test_success_net_bind_service if {
	result := capabilities.deny with input as fixture.context({"capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}})
	result == set()
}

test_success_windows if {
	result := capabilities.deny with input as fixture.pod({"os": {"name": "windows"}})
	result == set()
}
