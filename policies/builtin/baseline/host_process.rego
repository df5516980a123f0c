# METADATA
# title: No Windows host processes
# description: A HostProcess container runs directly on a Windows node.
# custom:
#   name: baseline/host-process
package builtin.baseline.host_process

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(at, "securityContext.windowsOptions.hostProcess", "must not be true") if {
	some at, context in pod.security_contexts
	context.windowsOptions.hostProcess == true
}
