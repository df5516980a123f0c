package operator

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/policies"
)

// A checkedMirror is a mirror as it would be once the other objects of a check were written.
type checkedMirror struct {
	*mirror
	offline bool
	// given are the check's objects, of every kind. One of them is judged, and so has not been written yet.
	given  []map[string]any
	judged *unstructured.Unstructured
}

func (r *capabilityRuntime) readersInCheck(request *policies.Request) binding.Readers {
	judged := &unstructured.Unstructured{Object: request.Member("object")}
	readers := binding.Readers{}
	for declared, reader := range r.readers {
		readers[declared] = checkedMirror{mirror: reader.(*mirror), offline: r.offline, given: request.Others, judged: judged}
	}
	return readers
}

func (m checkedMirror) Get(ctx context.Context, namespace, name string) (*unstructured.Unstructured, error) {
	for _, object := range m.others(namespace) {
		if object.GetName() == name && (object.GetNamespace() == namespace || !m.source.Resource.Namespaced) {
			return object, nil
		}
	}
	if m.offline {
		return nil, m.notFound(name)
	}
	return m.mirror.Get(ctx, namespace, name)
}

func (m checkedMirror) List(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	all := m.others(namespace)
	if !m.offline {
		stored, err := m.mirror.List(ctx, namespace)
		if err != nil {
			return nil, err
		}
		all = append(all, stored...)
	}
	slices.SortStableFunc(all, byNamespaceAndName)
	return slices.CompactFunc(all, func(a, b *unstructured.Unstructured) bool { return byNamespaceAndName(a, b) == 0 }), nil
}

// others gives the check's objects that the mirror shows in a namespace, or in all for "". The last one given comes first.
func (m checkedMirror) others(namespace string) (found []*unstructured.Unstructured) {
	resource := m.source.Resource
	kind := resource.GroupVersionKind().GroupKind()
	for _, fields := range slices.Backward(m.given) {
		object := &unstructured.Unstructured{Object: fields}
		if object.GroupVersionKind().GroupKind() != kind {
			continue
		}
		if m.judged.GroupVersionKind().GroupKind() == kind && byNamespaceAndName(object, m.judged) == 0 {
			continue
		}
		if !resource.Namespaced && object.GetNamespace() != "" { // a check takes a kind with no definition to be namespaced
			object = &unstructured.Unstructured{Object: kubeobject.Copy(fields)}
			object.SetNamespace("")
		}
		inNamespace := !resource.Namespaced || namespace == "" || namespace == object.GetNamespace()
		if inNamespace && m.covers(object.GetNamespace(), object.GetName()) {
			found = append(found, object)
		}
	}
	return found
}

func byNamespaceAndName(a, b *unstructured.Unstructured) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}
