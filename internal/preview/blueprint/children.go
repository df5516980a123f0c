package blueprint

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/plan"
)

// ChildScope is Children with the variables filled in.
func (b Blueprint) ChildScope(variables plan.Variables) (inspect.Scope, error) {
	scope := inspect.Scope{ClusterKinds: b.Children.ClusterKinds}
	for _, template := range b.Children.Namespaces {
		name, err := variables.Text(template)
		if err != nil {
			return inspect.Scope{}, fault.Invalid.Errorf("the blueprint's children.namespaces: %w", err)
		}
		if len(validation.IsDNS1123Label(name)) > 0 {
			return inspect.Scope{}, fault.Invalid.Errorf("the blueprint's children.namespaces: %q is not a namespace's name", name)
		}
		if !slices.Contains(scope.Namespaces, name) {
			scope.Namespaces = append(scope.Namespaces, name)
		}
	}
	return scope, nil
}

// IsTemplate reports whether a text may differ from one environment to the next.
func IsTemplate(text string) bool { return strings.Contains(text, "{{") }

func (b Blueprint) checkChildren(p *fault.Problems) {
	for _, kind := range b.Children.ClusterKinds {
		p.Require(kindPattern().MatchString(kind), "children.clusterKinds: %q is not Kind or Kind.group", kind)
		p.Require(kind != "Namespace", "children.clusterKinds: a Namespace is allowed by name, in children.namespaces")
		p.Require(!isNamespacedBuiltin(kind), "children.clusterKinds: a %s is in a namespace; name that in children.namespaces", kind)
	}
	for _, name := range b.Children.Namespaces {
		p.Require(IsTemplate(name) || len(validation.IsDNS1123Label(name)) == 0, "children.namespaces: %q is not a namespace's name", name)
	}
}

// isNamespacedBuiltin finds a mistake that would allow no child, and yet let the provisioner list the kind in every namespace.
func isNamespacedBuiltin(pattern string) bool {
	name, group, hasGroup := strings.Cut(pattern, ".")
	return slices.ContainsFunc(kinds.Named(name), func(k kinds.Kind) bool { return k.Namespaced && (!hasGroup || k.Group == group) })
}
