package builtin.restricted.volumes_test

import data.builtin.lib.fixture
import data.builtin.restricted.volumes

test_fail_iscsi if {
	result := volumes.deny with input as fixture.pod({"volumes": [{"name": "disk", "iscsi": {"lun": 0}}]})
	result == {{
		"msg": `volume "disk": iscsi must not be used`,
		"field": "spec.volumes[0].iscsi",
	}}
}

test_fail_host_path if {
	result := volumes.deny with input as fixture.pod({"volumes": [{"name": "etc", "hostPath": {"path": "/etc"}}]})
	result == {{
		"msg": `volume "etc": hostPath must not be used (it mounts "/etc")`,
		"field": "spec.volumes[0].hostPath",
	}}
}

test_success_safe_or_no_source if {
	result := volumes.deny with input as fixture.pod({"volumes": [{"name": "keys", "secret": {}}, {"name": "scratch"}]})
	result == set()
}
