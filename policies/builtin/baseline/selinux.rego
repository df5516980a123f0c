# METADATA
# title: No custom SELinux labels
# description: The SELinux type must be one of the container types, and the user and role must be unset.
# custom:
#   name: baseline/selinux
package builtin.baseline.selinux

import data.builtin.lib.finding
import data.builtin.lib.pod

_allowed_types := {"container_t", "container_init_t", "container_kvm_t", "container_engine_t", "", null}

deny contains finding.about(at, "securityContext.seLinuxOptions.type", sprintf("must not be %q", [type])) if {
	some at, context in pod.security_contexts
	type := context.seLinuxOptions.type
	not type in _allowed_types
}

deny contains finding.about(at, field, sprintf("must not be set (it is %q)", [value])) if {
	some at, context in pod.security_contexts
	some key, value in context.seLinuxOptions
	key in {"user", "role"}
	not value in {"", null}
	field := sprintf("securityContext.seLinuxOptions.%s", [key])
}
