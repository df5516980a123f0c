package builtin.harden.capabilities_test

import data.builtin.harden.capabilities
import data.builtin.lib.fixture

test_fills_unset if {
	result := capabilities.patch with input as fixture.pod({})
	result == {fixture.filled(["capabilities", "drop"], ["ALL"])}
}

test_fills_empty if {
	result := capabilities.patch with input as fixture.context({"capabilities": {"drop": []}})
	result == {fixture.filled(["capabilities", "drop"], ["ALL"])}
}

test_keeps_a_chosen_list if {
	result := capabilities.patch with input as fixture.context({"capabilities": {"drop": ["NET_RAW"]}})
	result == set()
}

test_skips_windows if {
	result := capabilities.patch with input as fixture.pod({"os": {"name": "windows"}})
	result == set()
}
