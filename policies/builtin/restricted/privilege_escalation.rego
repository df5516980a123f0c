# METADATA
# title: No privilege escalation
# description: Every container must set `allowPrivilegeEscalation` to false. Windows pods are exempt.
# custom:
#   name: restricted/privilege-escalation
package builtin.restricted.privilege_escalation

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(at, "securityContext.allowPrivilegeEscalation", "must be false") if {
	not pod.on_windows
	some at, container in pod.containers
	not container.securityContext.allowPrivilegeEscalation == false
}
