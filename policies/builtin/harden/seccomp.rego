# METADATA
# title: Use the runtime's seccomp profile
# description: Sets the seccomp profile to `RuntimeDefault` where neither container nor pod sets one, except on Windows.
# custom:
#   name: harden/seccomp
package builtin.harden.seccomp

import data.builtin.lib.edit
import data.builtin.lib.pod

patch contains edit.security_context(at, ["seccompProfile"], {"type": "RuntimeDefault"}) if {
	not pod.on_windows
	some at, container in edit.containers
	not pod.sets_or_inherits(container, "seccompProfile")
}
