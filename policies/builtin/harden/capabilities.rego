# METADATA
# title: Drop all capabilities
# description: Sets `capabilities.drop` to `[ALL]` where it is unset or empty, except on Windows.
# custom:
#   name: harden/capabilities
package builtin.harden.capabilities

import data.builtin.lib.edit
import data.builtin.lib.pod

patch contains edit.security_context(at, ["capabilities", "drop"], ["ALL"]) if {
	not pod.on_windows
	some at, container in edit.containers
	not container.securityContext.capabilities.drop[0]
}
