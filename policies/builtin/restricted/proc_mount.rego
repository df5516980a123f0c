# METADATA
# title: /proc always stays masked
# description: "`procMount` must be `Default`, even in a user namespace."
# custom:
#   name: restricted/proc-mount
package builtin.restricted.proc_mount

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(at, "securityContext.procMount", sprintf("must be Default, not %q", [mount])) if {
	some at, container in pod.containers
	mount := container.securityContext.procMount
	not mount in {"Default", null}
}
