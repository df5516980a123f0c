package builtin.baseline.privileged_test

import data.builtin.baseline.privileged
import data.builtin.lib.fixture

test_fail_privileged if {
	result := privileged.deny with input as fixture.context({"privileged": true})
	result == {fixture.on_container("securityContext.privileged", "securityContext.privileged must not be true")}
}

test_success_false if {
	result := privileged.deny with input as fixture.context({"privileged": false})
	result == set()
}

test_success_unset if {
	result := privileged.deny with input as fixture.pod({})
	result == set()
}
