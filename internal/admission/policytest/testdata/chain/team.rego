# METADATA
# custom:
#   match: {kinds: [Pod], excludedNamespaces: [tools], operations: [CREATE, UPDATE, DELETE]}
package team

pod := input.request.object

deny contains msg if {
	some container in pod.spec.containers
	print("image", container.image)
	not trusted(container.image)
	msg := sprintf("%s is not from our registry", [container.name])
}

deny contains "the team cannot change" if {
	input.request.oldObject.metadata.labels.team != pod.metadata.labels.team
}

warn contains "it is gone for good" if {
	input.request.operation == "DELETE"
}

patch contains {"op": "add", "path": "/spec/priorityClassName", "value": "batch"} if {
	pod.metadata.labels.team == "data"
}

trusted(image) if startswith(image, "ours/")
