package builtin.baseline.capabilities_test

import data.builtin.baseline.capabilities
import data.builtin.lib.fixture

test_fail_net_raw if {
	result := capabilities.deny with input as fixture.context({"capabilities": {"add": ["CHOWN", "NET_RAW"]}})
	result == {fixture.on_container(
		"securityContext.capabilities.add[1]",
		`securityContext.capabilities.add must not include "NET_RAW"`,
	)}
}

test_success_default_set if {
	result := capabilities.deny with input as fixture.context({"capabilities": {"add": ["CHOWN", "KILL"]}})
	result == set()
}
