package inspect

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/kubeclient"
)

// A Scope says where kro may put the children of an environment's instances, besides its namespace.
type Scope struct {
	ClusterKinds []string `json:"clusterKinds,omitempty" doc:"kinds that kro may make at cluster scope, each as Kind or Kind.group"`
	Namespaces   []string `json:"namespaces,omitempty" doc:"templates for other namespaces, which kro may make and put objects in"`
}

// namespaces lists those that children may be in, the inspector's own first.
func (i Inspector) namespaces() []string {
	others := slices.DeleteFunc(slices.Clone(i.Elsewhere.Namespaces), func(name string) bool { return name == i.Namespace })
	return append([]string{i.Namespace}, others...)
}

// allows goes by name for a Namespace, since kro takes over one that exists, and deletes it with the instance.
func (i Inspector) allows(child *unstructured.Unstructured) bool {
	kind := child.GroupVersionKind().GroupKind()
	switch {
	case child.GetNamespace() != "":
		return slices.Contains(i.namespaces(), child.GetNamespace())
	case kind == kubeclient.Namespaces.GroupVersionKind().GroupKind():
		return slices.Contains(i.namespaces(), child.GetName())
	}
	return slices.Contains(i.Elsewhere.ClusterKinds, kind.Kind) || slices.Contains(i.Elsewhere.ClusterKinds, kind.String())
}

// outsider describes the first child that is where it may not be, and says what would allow it.
func (i Inspector) outsider(children []*unstructured.Unstructured) string {
	index := slices.IndexFunc(children, func(child *unstructured.Unstructured) bool { return !i.allows(child) })
	if index < 0 || !i.Confined {
		return ""
	}
	child, where, key := children[index], "at cluster scope", "clusterKinds"
	if child.GetNamespace() != "" {
		where = "in namespace " + child.GetNamespace()
	}
	if child.GetNamespace() != "" || child.GetKind() == kubeclient.Namespaces.Kind {
		key = "namespaces"
	}
	return fmt.Sprintf("kro made %s/%s %s, outside the environment; the blueprint's children.%s can allow that",
		child.GetKind(), child.GetName(), where, key)
}
