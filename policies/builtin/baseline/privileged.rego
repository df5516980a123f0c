# METADATA
# title: No privileged containers
# description: A privileged container has every capability and sees the node's devices.
# custom:
#   name: baseline/privileged
package builtin.baseline.privileged

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(at, "securityContext.privileged", "must not be true") if {
	some at, container in pod.containers
	container.securityContext.privileged == true
}
