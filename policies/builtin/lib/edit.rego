# What a mutator may change in the pod under review.
package builtin.lib.edit

import data.builtin.lib.pod

# The containers that can be edited without harm, by their place.
containers := pod.containers if {
	_template_is_open
} else := _added_ephemeral_containers if {
	input.request.subResource == "ephemeralcontainers"
}

# The patch that sets a field of a container's security context.
security_context(at, field, value) := {
	"op": "add",
	"path": [segment | some part in [pod.template_path, ["spec"], at, ["securityContext"], field]; some segment in part],
	"value": value,
}

_template_is_open if {
	input.request.operation == "CREATE"
	not _copied_from_deployment
}

# Editing a template that the request leaves alone would roll out new pods unasked.
# The containers of a Pod and of a Job cannot change at all.
_template_is_open if {
	input.request.operation == "UPDATE"
	not pod.kind in {"Pod", "Job"}
	not _copied_from_deployment
	pod.spec != object.get(input.request.oldObject, array.concat(pod.template_path, ["spec"]), {})
}

# A Deployment knows its ReplicaSet by their equal templates. If they differ, it makes new ones without end.
_copied_from_deployment if {
	pod.kind == "ReplicaSet"
	input.request.object.metadata.ownerReferences[_].controller == true
}

_added_ephemeral_containers := {["ephemeralContainers", i]: container |
	existing := {old.name | some old in input.request.oldObject.spec.ephemeralContainers}
	some i, container in pod.spec.ephemeralContainers
	not container.name in existing
}
