# METADATA
# title: No user 0
# description: "`runAsUser` must not be 0. Pods in a user namespace are exempt."
# custom:
#   name: restricted/run-as-user
package builtin.restricted.run_as_user

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(at, "securityContext.runAsUser", "must not be 0") if {
	some at, context in pod.security_contexts
	context.runAsUser == 0
	not pod.in_user_namespace
}
