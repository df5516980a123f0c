# METADATA
# title: Containers run as non-root
# description: "`runAsNonRoot` must be true on the pod or on every container, and false nowhere. Pods in a user namespace are exempt."
# custom:
#   name: restricted/run-as-non-root
package builtin.restricted.run_as_non_root

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(at, "securityContext.runAsNonRoot", "must not be false") if {
	not pod.in_user_namespace
	some at, context in pod.security_contexts
	context.runAsNonRoot == false
}

deny contains finding.about(at, "securityContext.runAsNonRoot", "must be true, here or on the pod") if {
	not pod.in_user_namespace
	not pod.spec.securityContext.runAsNonRoot == true
	some at, container in pod.containers
	not pod.sets(container, "runAsNonRoot")
}
