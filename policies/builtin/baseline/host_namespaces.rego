# METADATA
# title: No host namespaces
# description: A pod may not share the node's network, processes or IPC.
# custom:
#   name: baseline/host-namespaces
package builtin.baseline.host_namespaces

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about([], field, "must not be true") if {
	some field in ["hostNetwork", "hostPID", "hostIPC"]
	pod.spec[field] == true
}
