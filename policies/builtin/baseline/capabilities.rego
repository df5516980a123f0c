# METADATA
# title: Only the default capabilities
# description: A container may add only the capabilities that runtimes grant anyway, and not `NET_RAW`.
# custom:
#   name: baseline/capabilities
package builtin.baseline.capabilities

import data.builtin.lib.finding
import data.builtin.lib.pod

_allowed := {
	"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD",
	"NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
}

deny contains finding.about(at, field, sprintf("must not include %q", [capability])) if {
	some at, container in pod.containers
	some i, capability in container.securityContext.capabilities.add
	not capability in _allowed
	field := sprintf("securityContext.capabilities.add[%d]", [i])
}
