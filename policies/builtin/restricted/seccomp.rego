# METADATA
# title: Seccomp is turned on
# description: The pod or every container must set a seccomp profile, `RuntimeDefault` or `Localhost`. Windows pods are exempt.
# custom:
#   name: restricted/seccomp
package builtin.restricted.seccomp

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(at, "securityContext.seccompProfile.type", complaint) if {
	not pod.on_windows
	some at, context in pod.security_contexts
	type := pod.unconfined_type(context.seccompProfile)
	complaint := sprintf("must be RuntimeDefault or Localhost, not %q", [type])
}

deny contains finding.about(at, "securityContext.seccompProfile.type", complaint) if {
	not pod.on_windows
	not pod.spec.securityContext.seccompProfile.type == "RuntimeDefault"
	not pod.spec.securityContext.seccompProfile.type == "Localhost"
	some at, container in pod.containers
	not pod.sets(container, "seccompProfile")
	complaint := "must be RuntimeDefault or Localhost, here or on the pod"
}
