# METADATA
# title: Only safe sysctls
# description: A pod may set only the sysctls that cannot affect the node or other pods.
# custom:
#   name: baseline/sysctls
package builtin.baseline.sysctls

import data.builtin.lib.finding
import data.builtin.lib.pod

_allowed := {
	"kernel.shm_rmid_forced",
	"net.ipv4.ip_local_port_range",
	"net.ipv4.ip_local_reserved_ports",
	"net.ipv4.ip_unprivileged_port_start",
	"net.ipv4.ping_group_range",
	"net.ipv4.tcp_fin_timeout",
	"net.ipv4.tcp_keepalive_intvl",
	"net.ipv4.tcp_keepalive_probes",
	"net.ipv4.tcp_keepalive_time",
	"net.ipv4.tcp_notsent_lowat",
	"net.ipv4.tcp_rmem",
	"net.ipv4.tcp_slow_start_after_idle",
	"net.ipv4.tcp_syncookies",
	"net.ipv4.tcp_wmem",
}

deny contains finding.about([], field, sprintf("must not include %q", [name])) if {
	some i, sysctl in pod.spec.securityContext.sysctls
	name := object.get(sysctl, "name", "")
	not name in _allowed
	field := sprintf("securityContext.sysctls[%d]", [i])
}
