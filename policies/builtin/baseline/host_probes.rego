# METADATA
# title: Probes and hooks stay in the pod
# description: A probe or lifecycle hook may not set `host`, which makes the kubelet call another address.
# custom:
#   name: baseline/host-probes
package builtin.baseline.host_probes

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains _finding(at, probe, action, host) if {
	some at, container in pod.containers
	some probe in ["livenessProbe", "readinessProbe", "startupProbe"]
	host := container[probe][action].host
	_leaves_pod(action, host)
}

deny contains _finding(at, concat(".", ["lifecycle", hook]), action, host) if {
	some at, container in pod.containers
	host := container.lifecycle[hook][action].host
	_leaves_pod(action, host)
}

_leaves_pod(action, host) if {
	action in {"httpGet", "tcpSocket"}
	not host in {"", null}
}

_finding(at, handler, action, host) := finding.about(
	at,
	concat(".", [handler, action, "host"]),
	sprintf("must not be set (it is %q)", [host]),
)
