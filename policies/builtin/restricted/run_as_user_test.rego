package builtin.restricted.run_as_user_test

import data.builtin.lib.fixture
import data.builtin.restricted.run_as_user

test_fail_root if {
	result := run_as_user.deny with input as fixture.pod({"securityContext": {"runAsUser": 0}})
	result == {fixture.on_pod("securityContext.runAsUser", "securityContext.runAsUser must not be 0")}
}

test_success_other_user if {
	result := run_as_user.deny with input as fixture.context({"runAsUser": 1000})
	result == set()
}

test_success_user_namespace if {
	result := run_as_user.deny with input as fixture.pod({"hostUsers": false, "securityContext": {"runAsUser": 0}})
	result == set()
}
