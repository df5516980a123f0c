# METADATA
# title: Seccomp is not turned off
# description: A seccomp profile, where one is set, must be `RuntimeDefault` or `Localhost`.
# custom:
#   name: baseline/seccomp
package builtin.baseline.seccomp

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(at, "securityContext.seccompProfile.type", complaint) if {
	some at, context in pod.security_contexts
	type := pod.unconfined_type(context.seccompProfile)
	complaint := sprintf("must be RuntimeDefault or Localhost, not %q", [type])
}
