# METADATA
# title: No host ports
# description: A container may not listen on a port of the node.
# custom:
#   name: baseline/host-ports
package builtin.baseline.host_ports

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(at, field, sprintf("must not be set (it is %v)", [port.hostPort])) if {
	some at, container in pod.containers
	some i, port in container.ports
	not port.hostPort in {0, null}
	field := sprintf("ports[%d].hostPort", [i])
}
