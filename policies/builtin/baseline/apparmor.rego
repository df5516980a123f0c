# METADATA
# title: AppArmor stays on
# description: An AppArmor profile, set by field or by annotation, must be `RuntimeDefault` or `Localhost`.
# custom:
#   name: baseline/apparmor
package builtin.baseline.apparmor

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(at, "securityContext.appArmorProfile.type", complaint) if {
	some at, context in pod.security_contexts
	type := pod.unconfined_type(context.appArmorProfile)
	complaint := sprintf("must be RuntimeDefault or Localhost, not %q", [type])
}

deny contains finding.about_annotation(key, complaint) if {
	some key, profile in pod.annotations
	startswith(key, "container.apparmor.security.beta.kubernetes.io/")
	not profile in {"runtime/default", "", null}
	not startswith(profile, "localhost/")
	complaint := sprintf("must be runtime/default or localhost/NAME, not %q", [profile])
}
