// Package kinds describes Kubernetes' kinds, for work that has no cluster to ask.
//
// Start at builtin.go, the table of built-in kinds, which a test holds to a real apiserver. This file looks kinds up in it,
// order.go says in which order they are written, and crd.go reads the kind that a CustomResourceDefinition adds.
package kinds

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Kind is a kind in one version, with its resource name and scope. It converts to a kubeclient.Resource.
type Kind struct {
	Group, Version, Kind, Plural string
	Namespaced                   bool
}

// GroupKind names the kind in every version.
func (k Kind) GroupKind() schema.GroupKind { return schema.GroupKind{Group: k.Group, Kind: k.Kind} }

// All lists the built-in kinds in every version. A kind's preferred version comes first.
func All() []Kind { return slices.Clone(builtin) }

// Find gives a built-in kind in its preferred version.
func Find(group, kind string) (Kind, bool) {
	return first(func(k Kind) bool { return k.Group == group && k.Kind == kind })
}

// Must is Find for a kind that the source code names. It panics if the kind is not built in.
func Must(group, kind string) Kind {
	found, ok := Find(group, kind)
	if !ok {
		panic("no built-in kind " + kind + " in group " + group)
	}
	return found
}

// FindVersion gives a built-in kind in exactly the version asked for.
func FindVersion(gvk schema.GroupVersionKind) (Kind, bool) {
	return first(func(k Kind) bool { return k.GroupKind() == gvk.GroupKind() && k.Version == gvk.Version })
}

// FindPlural gives the built-in kind of a resource name, in its preferred version. The core group wins.
func FindPlural(plural string) (Kind, bool) {
	return first(func(k Kind) bool { return k.Plural == plural })
}

// Named lists the built-in kinds of a name, each in its preferred version. Only Event is in two groups.
func Named(kind string) []Kind {
	named := slices.DeleteFunc(All(), func(k Kind) bool { return k.Kind != kind })
	return slices.CompactFunc(named, func(a, b Kind) bool { return a.Group == b.Group })
}

// IsBuiltinGroup reports whether a group has built-in kinds.
func IsBuiltinGroup(group string) bool {
	return slices.ContainsFunc(builtin, func(k Kind) bool { return k.Group == group })
}

// IsBuiltinVersion reports whether a version of a group has built-in kinds.
func IsBuiltinVersion(version schema.GroupVersion) bool {
	return slices.ContainsFunc(builtin, func(k Kind) bool { return k.Group == version.Group && k.Version == version.Version })
}

// Misplaced finds the built-in kind that was probably meant by a kind in the wrong group.
// A group with a dot is never wrong, since it could be a custom resource's.
func Misplaced(group, kind string) (Kind, bool) {
	if _, exists := Find(group, kind); exists || strings.Contains(group, ".") {
		return Kind{}, false
	}
	return first(func(k Kind) bool { return k.Kind == kind })
}

// Misspelt finds the built-in kind that a name differs from only in its case, or by being the plural.
func Misspelt(kind string) (Kind, bool) {
	return first(func(k Kind) bool {
		return kind != k.Kind && (strings.EqualFold(kind, k.Kind) || strings.EqualFold(kind, k.Plural))
	})
}

func first(wanted func(Kind) bool) (Kind, bool) {
	if i := slices.IndexFunc(builtin, wanted); i >= 0 {
		return builtin[i], true
	}
	return Kind{}, false
}

// Plural is a kind's resource name by the usual convention, which a custom resource is free to break.
// apimachinery's UnsafeGuessKindToResource will not do: it makes "gatewaies" of Gateway.
func Plural(kind string) string {
	name := strings.ToLower(kind)
	switch {
	case name == "endpoints":
		return name
	case hasSuffix(name, "s", "x", "ch", "sh"):
		return name + "es"
	case hasSuffix(name, "y") && !hasSuffix(name, "ay", "ey", "oy", "uy"):
		return strings.TrimSuffix(name, "y") + "ies"
	}
	return name + "s"
}

func hasSuffix(s string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(s, suffix) })
}
