package builtin.baseline.host_probes_test

import data.builtin.baseline.host_probes
import data.builtin.lib.fixture

test_fail_probe if {
	result := host_probes.deny with input as fixture.container({"livenessProbe": {"httpGet": {"host": "db"}}})
	result == {fixture.on_container(
		"livenessProbe.httpGet.host",
		`livenessProbe.httpGet.host must not be set (it is "db")`,
	)}
}

test_fail_hook if {
	result := host_probes.deny with input as fixture.container({"lifecycle": {"preStop": {"tcpSocket": {"host": "db"}}}})
	result == {fixture.on_container(
		"lifecycle.preStop.tcpSocket.host",
		`lifecycle.preStop.tcpSocket.host must not be set (it is "db")`,
	)}
}

test_success_empty_host if {
	result := host_probes.deny with input as fixture.container({"readinessProbe": {"httpGet": {"host": "", "port": 80}}})
	result == set()
}
