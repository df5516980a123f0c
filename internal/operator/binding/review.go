package binding

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Review is an admission request, with objects that the callee may edit.
type Review struct {
	Operation   string
	Kind        schema.GroupVersionKind
	Subresource string
	Namespace   string
	Name        string
	User        authenticationv1.UserInfo
	DryRun      bool
	// Object and OldObject are nil where the request has null.
	Object, OldObject map[string]any
}

// An Outcome is what a callback did, besides returning an error or a denial.
type Outcome struct {
	// Object is the edited object, or nil if nothing changed.
	Object   map[string]any
	Warnings []string
}
