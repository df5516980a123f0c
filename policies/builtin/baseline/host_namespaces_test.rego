package builtin.baseline.host_namespaces_test

import data.builtin.baseline.host_namespaces
import data.builtin.lib.fixture

test_fail_each_namespace if {
	result := host_namespaces.deny with input as fixture.pod({"hostNetwork": true, "hostPID": true, "hostIPC": true})
	result == {
		fixture.on_pod("hostNetwork", "hostNetwork must not be true"),
		fixture.on_pod("hostPID", "hostPID must not be true"),
		fixture.on_pod("hostIPC", "hostIPC must not be true"),
	}
}

test_success_false if {
	result := host_namespaces.deny with input as fixture.pod({"hostNetwork": false})
	result == set()
}
