package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	ownPrefix = "postern.dev/"
	exclusive = "only one environment could have it"
)

// dropClusterState removes what belongs to the cluster that an object was exported from.
func (p *planner) dropClusterState(it *item) {
	metadata := it.metadata()
	delete(it.Content, "status")
	for _, key := range []string{"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"} {
		delete(metadata, key)
	}
	delete(mapAt(metadata, "annotations"), "kubectl.kubernetes.io/last-applied-configuration")
	p.remove(it, metadata, "metadata", "ownerReferences", "the owner is not in this environment")
	p.dropFinalizers(it, it.Content, "")
}

// dropFinalizers takes an object or a template, whose path ends in a dot unless it is empty.
func (p *planner) dropFinalizers(it *item, object fields, path string) {
	p.remove(it, mapAt(object, "metadata"), path+"metadata", "finalizers", "they could hold up teardown for ever")
}

// remove deletes a field of parent, which is at path, and reports it if it was set.
func (p *planner) remove(it *item, parent fields, path, key, why string) {
	if value := parent[key]; value != nil && value != "" {
		p.changed(it, strings.TrimPrefix(path+keySegment(key), "."), "removed: %s", why)
	}
	delete(parent, key)
}

// place moves an object, and a route's references, into the environment's namespace.
func (p *planner) place(it *item) {
	if !it.namespaced {
		return
	}
	it.metadata()["namespace"] = p.Namespace
	if it.writtenFor != "" && it.writtenFor != p.Namespace {
		p.changed(it, "metadata.namespace", "%q becomes %q", it.writtenFor, p.Namespace)
	}
	if it.gvk.Group != gatewayGroup {
		return
	}
	for i, parent := range mapsAt(it.spec(), "parentRefs") {
		p.repoint(it, parent, fmt.Sprintf("spec.parentRefs[%d]", i), gatewayGroup, "Gateway")
	}
	for i, rule := range mapsAt(it.spec(), "rules") {
		for j, backend := range mapsAt(rule, "backendRefs") {
			p.repoint(it, backend, fmt.Sprintf("spec.rules[%d].backendRefs[%d]", i, j), "", "Service")
		}
	}
}

// repoint makes a reference follow an object that has moved into the environment.
func (p *planner) repoint(it *item, reference fields, path, group, kind string) {
	namespace := textAt(reference, "namespace")
	target := find(p.items, group, kind, textAt(reference, "name"))
	if target != nil && namespace != "" && p.sourceNamespaces[namespace] {
		p.replace(it, reference, path, "namespace", p.Namespace)
	}
}

// replace sets a text field of parent, which is at path, and reports any difference.
func (p *planner) replace(it *item, parent fields, path, key, value string) {
	switch old := textAt(parent, key); old {
	case value:
	case "":
		p.changed(it, path+"."+key, "set to %q", value)
	default:
		p.changed(it, path+"."+key, "%q becomes %q", old, value)
	}
	parent[key] = value
}

func (p *planner) label(it *item) {
	labels := mapAt(it.metadata(), "labels")
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if _, ours := p.Labels[key]; !ours && strings.HasPrefix(key, ownPrefix) {
			p.remove(it, labels, "metadata.labels", key, "only Postern sets labels under "+ownPrefix)
		}
	}
	addTexts(it.metadata(), "labels", p.Labels)
	addTexts(it.metadata(), "annotations", p.Annotations)
}

func addTexts(parent fields, name string, texts map[string]string) {
	for key, value := range texts {
		ensureMap(parent, name)[key] = value
	}
}

func (p *planner) namespaceDeclaration() Declaration {
	metadata := fields{"name": p.Namespace}
	addTexts(metadata, "labels", p.NamespaceLabels)
	addTexts(metadata, "labels", p.Labels)
	addTexts(metadata, "annotations", p.Annotations)
	return Declaration{
		ID:        "Namespace/" + p.Namespace,
		DependsOn: []string{},
		Props:     fields{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata},
	}
}

// freeClaims removes an object's claims to things of which a cluster has only one.
func (p *planner) freeClaims(it *item) {
	spec := it.spec()
	switch {
	case it.is("", "Service"):
		for i, port := range mapsAt(spec, "ports") {
			p.remove(it, port, fmt.Sprintf("spec.ports[%d]", i), "nodePort", exclusive)
		}
		for _, key := range []string{"healthCheckNodePort", "loadBalancerIP", "externalIPs"} {
			p.remove(it, spec, "spec", key, exclusive)
		}
		if headless := spec["clusterIP"] == "None" || slices.Contains(listAt(spec, "clusterIPs"), "None"); !headless {
			p.remove(it, spec, "spec", "clusterIP", exclusive)
			p.remove(it, spec, "spec", "clusterIPs", exclusive)
		}
	case it.is("", "PersistentVolumeClaim"):
		if find(p.items, "", "PersistentVolume", textAt(spec, "volumeName")) == nil {
			p.remove(it, spec, "spec", "volumeName", exclusive)
		}
	case it.is("apps", "StatefulSet"):
		for i, claim := range mapsAt(spec, "volumeClaimTemplates") {
			p.freeClaimTemplate(it, claim, fmt.Sprintf("spec.volumeClaimTemplates[%d].", i))
		}
	}
}

func (p *planner) freeClaimTemplate(it *item, template fields, path string) {
	p.dropFinalizers(it, template, path)
	p.remove(it, mapAt(template, "spec"), path+"spec", "volumeName", exclusive)
}
