package plan

import (
	"fmt"
	"slices"
	"strings"

	"postern.dev/postern/internal/kube/object"
)

const (
	ownPrefix = "postern.dev/"
	exclusive = "only one environment could have it"
)

// An environment is the items that go into one namespace.
type environment struct {
	namespace string
	items     []*item
	// sources holds the namespaces that the items were written for.
	sources map[string]bool
}

// dropFinalizers cleans the item itself, whose path is "", or a template in it, whose path ends in a dot.
func dropFinalizers(it *item, parent fields, path string) {
	it.remove(object.Map(parent, "metadata"), path+"metadata", "finalizers", "they could hold up teardown for ever")
}

// place moves an object, and a route's references, into the environment's namespace.
func (e environment) place(it *item) {
	if !it.namespaced {
		return
	}
	it.moveTo(e.namespace)
	if it.gvk.Group != gatewayGroup {
		return
	}
	for i, parent := range object.Maps(it.spec(), "parentRefs") {
		e.repoint(it, parent, fmt.Sprintf("spec.parentRefs[%d]", i), gatewayGroup, "Gateway")
	}
	for i, rule := range object.Maps(it.spec(), "rules") {
		for j, backend := range object.Maps(rule, "backendRefs") {
			e.repoint(it, backend, fmt.Sprintf("spec.rules[%d].backendRefs[%d]", i, j), "", "Service")
		}
	}
}

// repoint makes a reference follow an object that has moved into the environment.
func (e environment) repoint(it *item, reference fields, path, group, kind string) {
	namespace := object.String(reference, "namespace")
	target := find(e.items, group, kind, object.String(reference, "name"))
	if target != nil && namespace != "" && e.sources[namespace] {
		it.replace(reference, path, "namespace", e.namespace)
	}
}

// label adds the environment's labels and annotations, and removes any other label that poses as Postern's.
func label(it *item, labels, annotations map[string]string) {
	written := object.Map(it.metadata(), "labels")
	for _, key := range sortedKeys(written) {
		if _, ours := labels[key]; !ours && strings.HasPrefix(key, ownPrefix) {
			it.remove(written, "metadata.labels", key, "only Postern sets labels under "+ownPrefix)
		}
	}
	addTexts(it.metadata(), "labels", labels)
	addTexts(it.metadata(), "annotations", annotations)
}

func addTexts(parent fields, name string, texts map[string]string) {
	for key, value := range texts {
		ensureMap(parent, name)[key] = value
	}
}

func namespaceDeclaration(options Options) Declaration {
	metadata := fields{"name": options.Namespace}
	addTexts(metadata, "labels", options.NamespaceLabels)
	addTexts(metadata, "labels", options.Labels)
	addTexts(metadata, "annotations", options.Annotations)
	return Declaration{
		ID:        "Namespace/" + options.Namespace,
		DependsOn: []string{},
		Props:     fields{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata},
	}
}

// dropExclusiveFields removes what only one object in a cluster can have, such as a node port or a volume.
func dropExclusiveFields(it *item, items []*item) {
	spec := it.spec()
	switch {
	case it.is("", "Service"):
		for i, port := range object.Maps(spec, "ports") {
			it.remove(port, fmt.Sprintf("spec.ports[%d]", i), "nodePort", exclusive)
		}
		for _, key := range []string{"healthCheckNodePort", "loadBalancerIP", "externalIPs"} {
			it.remove(spec, "spec", key, exclusive)
		}
		headless := spec["clusterIP"] == "None" || slices.Contains(object.List(spec, "clusterIPs"), "None")
		if !headless {
			it.remove(spec, "spec", "clusterIP", exclusive)
			it.remove(spec, "spec", "clusterIPs", exclusive)
		}
	case it.is("", "PersistentVolumeClaim"):
		if find(items, "", "PersistentVolume", object.String(spec, "volumeName")) == nil {
			it.remove(spec, "spec", "volumeName", exclusive)
		}
	case it.is("apps", "StatefulSet"):
		for i, claim := range object.Maps(spec, "volumeClaimTemplates") {
			freeClaimTemplate(it, claim, fmt.Sprintf("spec.volumeClaimTemplates[%d].", i))
		}
	}
}

func freeClaimTemplate(it *item, template fields, path string) {
	dropFinalizers(it, template, path)
	it.remove(object.Map(template, "spec"), path+"spec", "volumeName", exclusive)
}
