package builtin.baseline.host_ports_test

import data.builtin.baseline.host_ports
import data.builtin.lib.fixture

test_fail_host_port if {
	result := host_ports.deny with input as fixture.container({"ports": [{"containerPort": 80}, {"hostPort": 443}]})
	result == {fixture.on_container("ports[1].hostPort", "ports.hostPort must not be set (it is 443)")}
}

test_success_zero_or_null if {
	result := host_ports.deny with input as fixture.container({"ports": [{"hostPort": 0}, {"hostPort": null}]})
	result == set()
}
