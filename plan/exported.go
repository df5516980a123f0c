package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/kube/object"
)

const fromCluster = "the cluster that it was exported from set it"

// controllerAnnotations are what Kubernetes' controllers note on an object. A claim that says it is bound, and is not, is lost.
var controllerAnnotations = []string{
	"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation", "batch.kubernetes.io/job-tracking",
	"pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller", "volume.kubernetes.io/selected-node",
	"volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner",
}

// dropClusterState removes what belongs to the cluster that an object was exported from.
func dropClusterState(it *item) {
	metadata := it.metadata()
	exported := metadata["uid"] != nil || metadata["resourceVersion"] != nil
	delete(it.Content, "status")
	for _, key := range append(object.ServerSetMetadata(), "deletionGracePeriodSeconds", "deletionTimestamp") {
		delete(metadata, key)
	}
	for _, key := range append(controllerAnnotations, corev1.LastAppliedConfigAnnotation) {
		delete(object.Map(metadata, "annotations"), key)
	}
	it.remove(metadata, "metadata", "ownerReferences", "the owner is not in this environment")
	dropFinalizers(it, it.Content, "")

	switch {
	case it.is("batch", "Job"):
		dropGeneratedSelector(it)
	case it.is("", "Pod") && exported:
		for _, key := range []string{"nodeName", "priority", "ephemeralContainers"} {
			it.remove(it.spec(), "spec", key, fromCluster)
		}
	}
}

// dropGeneratedSelector removes the selector and the labels that tied a Job's pods to its former UID.
func dropGeneratedSelector(it *item) {
	isUID := func(label string) bool { return strings.TrimPrefix(label, "batch.kubernetes.io/") == "controller-uid" }
	labels := object.Map(it.spec(), "template", "metadata", "labels")
	generated := slices.Concat(sortedKeys(labels), sortedKeys(object.Map(it.spec(), "selector", "matchLabels")))
	if it.spec()["manualSelector"] == true || !slices.ContainsFunc(generated, isUID) {
		return
	}
	it.remove(it.spec(), "spec", "selector", fromCluster)
	for _, key := range []string{"controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"} {
		delete(labels, key)
		delete(object.Map(it.metadata(), "labels"), key)
	}
}
