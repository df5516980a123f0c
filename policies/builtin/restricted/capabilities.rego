# METADATA
# title: All capabilities are dropped
# description: Every container must drop `ALL`, and may add only `NET_BIND_SERVICE`. Windows pods are exempt.
# custom:
#   name: restricted/capabilities
package builtin.restricted.capabilities

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(at, "securityContext.capabilities.drop", `must include "ALL"`) if {
	not pod.on_windows
	some at, container in pod.containers
	not _drops_all(container)
}

deny contains finding.about(at, field, sprintf("must not include %q", [capability])) if {
	not pod.on_windows
	some at, container in pod.containers
	some i, capability in container.securityContext.capabilities.add
	capability != "NET_BIND_SERVICE"
	field := sprintf("securityContext.capabilities.add[%d]", [i])
}

_drops_all(container) if "ALL" in container.securityContext.capabilities.drop
