# METADATA
# title: No hostPath volumes
# description: A pod may not mount the node's files.
# custom:
#   name: baseline/host-path
package builtin.baseline.host_path

import data.builtin.lib.finding
import data.builtin.lib.pod

deny contains finding.about(["volumes", i], "hostPath", sprintf("must not be used (it mounts %q)", [path])) if {
	some i, volume in pod.spec.volumes
	volume.hostPath != null
	path := object.get(volume.hostPath, "path", "")
}
