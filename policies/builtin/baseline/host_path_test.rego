package builtin.baseline.host_path_test

import data.builtin.baseline.host_path
import data.builtin.lib.fixture

test_fail_host_path if {
	result := host_path.deny with input as fixture.pod({"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]})
	result == {{
		"msg": `volume "logs": hostPath must not be used (it mounts "/var/log")`,
		"field": "spec.volumes[0].hostPath",
	}}
}

test_success_null if {
	result := host_path.deny with input as fixture.pod({"volumes": [{"name": "logs", "hostPath": null, "emptyDir": {}}]})
	result == set()
}
