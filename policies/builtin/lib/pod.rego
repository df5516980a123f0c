# The pod under review, wherever its kind keeps it.
#
# A place in the pod, called `at`, is a path below its spec: [] for the pod itself,
# ["containers", 0] for a container, ["volumes", 2] for a volume.
package builtin.lib.pod

# A review written by hand may leave the request's kind out.
kind := input.request.kind.kind if {
	input.request.kind.kind != ""
} else := input.request.object.kind

# The path from the object to its pod template. A Pod is its own template.
template_path := object.get(
	{"Pod": [], "PodTemplate": ["template"], "CronJob": ["spec", "jobTemplate", "spec", "template"]},
	kind,
	["spec", "template"],
)

# These two spell each path out, so that the engine can see how little of the request they read.
spec := input.request.object.spec if {
	kind == "Pod"
} else := input.request.object.template.spec if {
	kind == "PodTemplate"
} else := input.request.object.spec.jobTemplate.spec.template.spec if {
	kind == "CronJob"
} else := input.request.object.spec.template.spec

annotations := input.request.object.metadata.annotations if {
	kind == "Pod"
} else := input.request.object.template.metadata.annotations if {
	kind == "PodTemplate"
} else := input.request.object.spec.jobTemplate.spec.template.metadata.annotations if {
	kind == "CronJob"
} else := input.request.object.spec.template.metadata.annotations

_container_lists := ["containers", "initContainers", "ephemeralContainers"]

# Every container, by its place.
containers := {[list, i]: container |
	list := _container_lists[_]
	container := spec[list][i]
}

# The security contexts of the pod and of its containers, by their owner's place.
security_contexts := object.union(
	{[]: spec.securityContext | true},
	{at: container.securityContext | container := containers[at]},
)

on_windows if spec.os.name == "windows"

# In a user namespace, root in the pod is not root on the node.
in_user_namespace if spec.hostUsers == false

# The API takes null to mean the same as absent.
sets(owner, key) if owner.securityContext[key] != null

# A container inherits these fields of its security context from the pod's.
sets_or_inherits(container, key) if {
	sets(container, key)
} else if {
	sets(spec, key)
}

# The type of a seccomp or AppArmor profile, if it may leave the container unconfined.
unconfined_type(profile) := type if {
	is_object(profile)
	type := object.get(profile, "type", "")
	not type in {"RuntimeDefault", "Localhost"}
}
