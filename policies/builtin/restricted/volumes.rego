# METADATA
# title: Only safe volume types
# description: A volume must be a `configMap`, `csi`, `downwardAPI`, `emptyDir`, `ephemeral`, `image`, `persistentVolumeClaim`, `projected` or `secret`.
# custom:
#   name: restricted/volumes
package builtin.restricted.volumes

import data.builtin.lib.finding
import data.builtin.lib.pod

_allowed := {
	"configMap", "csi", "downwardAPI", "emptyDir", "ephemeral",
	"image", "persistentVolumeClaim", "projected", "secret",
}

# A volume with no source passes: the apiserver makes it an emptyDir.
deny contains finding.about(["volumes", i], source, _complaint(volume[source])) if {
	some i, volume in pod.spec.volumes
	sources := {key | volume[key] != null; key != "name"}
	count(sources & _allowed) == 0
	some source in sources
}

# With the path in the message, an UPDATE that mounts another one counts as a new violation.
_complaint(source) := sprintf("must not be used (it mounts %q)", [source.path]) if {
	is_string(source.path)
} else := "must not be used"
