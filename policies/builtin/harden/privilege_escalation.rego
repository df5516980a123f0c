# METADATA
# title: Turn privilege escalation off
# description: Sets `allowPrivilegeEscalation` to false where it is unset, except on Windows and in privileged containers.
# custom:
#   name: harden/privilege-escalation
package builtin.harden.privilege_escalation

import data.builtin.lib.edit
import data.builtin.lib.pod

patch contains edit.security_context(at, ["allowPrivilegeEscalation"], false) if {
	not pod.on_windows
	some at, container in edit.containers
	not pod.sets(container, "allowPrivilegeEscalation")
	not _always_escalates(container)
}

# The apiserver refuses false beside either of these.
_always_escalates(container) if container.securityContext.privileged == true

_always_escalates(container) if "CAP_SYS_ADMIN" in container.securityContext.capabilities.add
