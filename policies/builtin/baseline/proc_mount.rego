# METADATA
# title: /proc stays masked
# description: "`procMount` must be `Default`, unless the pod is in a user namespace."
# custom:
#   name: baseline/proc-mount
package builtin.baseline.proc_mount

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(at, "securityContext.procMount", sprintf("must be Default, not %q", [mount])) if {
	some at, container in pod.containers
	mount := container.securityContext.procMount
	not mount in {"Default", null}
	not pod.in_user_namespace
}
