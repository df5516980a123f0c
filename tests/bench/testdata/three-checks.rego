package checks

pod := input.request.object

deny contains "the label app is missing" if not pod.metadata.labels.app

deny contains $"{container.name} is privileged" if {
	some list in ["initContainers", "containers"]
	some container in pod.spec[list]
	container.securityContext.privileged == true
}

deny contains $"{container.image} is not from example.com" if {
	some list in ["initContainers", "containers"]
	some container in pod.spec[list]
	not startswith(container.image, "example.com/")
}

# Postern makes this answer itself; the OPA server has to be given it.
answer := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": input.request.uid, "allowed": deny == set(), "status": {"message": concat("\n", deny)}},
}
