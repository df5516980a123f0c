# METADATA
# title: Run as non-root
# description: Sets `runAsNonRoot` to true where neither container nor pod sets it, except for user 0 and in a user namespace.
# custom:
#   name: harden/run-as-non-root
package builtin.harden.run_as_non_root

import data.builtin.lib.edit
import data.builtin.lib.pod

patch contains edit.security_context(at, ["runAsNonRoot"], true) if {
	not pod.in_user_namespace
	some at, container in edit.containers
	not pod.sets_or_inherits(container, "runAsNonRoot")
	not _asks_for_root(container)
}

# The kubelet would never start such a container.
_asks_for_root(container) if container.securityContext.runAsUser == 0

_asks_for_root(container) if {
	not pod.sets(container, "runAsUser")
	pod.spec.securityContext.runAsUser == 0
}
