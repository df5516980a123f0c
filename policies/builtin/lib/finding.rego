# Findings, worded alike for every rule.
#
# A message names the container or volume and holds no list index. It stays the same when a list is
# reordered, which is how an old violation is told from one that an UPDATE adds.
package builtin.lib.finding

import data.builtin.lib.pod

# A complaint about a field of the pod, of a container or of a volume.
about(at, field, complaint) := {
	"msg": sprintf("%s: %s %s", [_subject(at), regex.replace(field, `\[\d+\]`, ""), complaint]),
	"field": concat(".", array.concat(pod.template_path, [_path(at), field])),
}

about_annotation(key, complaint) := {
	"msg": sprintf("pod: annotation %s %s", [key, complaint]),
	"field": concat(".", array.concat(pod.template_path, [sprintf("metadata.annotations[%q]", [key])])),
}

_nouns := {
	"containers": "container",
	"initContainers": "init container",
	"ephemeralContainers": "ephemeral container",
	"volumes": "volume",
}

_subject([]) := "pod"

_subject([list, i]) := sprintf("%s %q", [_nouns[list], object.get(pod.spec[list][i], "name", "")])

_path([]) := "spec"

_path([list, i]) := sprintf("spec.%s[%d]", [list, i])
