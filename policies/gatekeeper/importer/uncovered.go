package importer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/match"
	fields "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies/imported"
)

// uncovered lists the namespaces that Gatekeeper's webhook judges, and Postern's leave out.
func (im *Import) uncovered() []imported.Remark {
	all := []imported.Remark{
		{
			Kind: "Namespace", Name: corev1.NamespaceNodeLease,
			Reason: "Gatekeeper judges it; Postern never does, nor a Lease anywhere, nor its own namespaces",
		},
		{
			Kind: "Namespace", Name: metav1.NamespaceSystem,
			Reason: "Gatekeeper judges it, and Postern does so only with --cover-kube-system",
		},
	}
	return slices.DeleteFunc(all, func(namespace imported.Remark) bool {
		return slices.Contains(im.ExemptNamespaces, namespace.Name) || im.excludes(namespace.Name)
	})
}

// excludes reports whether Gatekeeper's Config keeps its webhook from a namespace.
func (im *Import) excludes(namespace string) bool {
	for _, setting := range im.settings {
		for _, entry := range fields.Maps(fields.Map(setting.Object, "spec"), "match") {
			processes, _, _ := unstructured.NestedStringSlice(entry, "processes")
			excluded, _, _ := unstructured.NestedStringSlice(entry, "excludedNamespaces")
			if match.AnyGlob(processes, validatingHook.process) && match.AnyGlob(excluded, namespace) {
				return true
			}
		}
	}
	return false
}
