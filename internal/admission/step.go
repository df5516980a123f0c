// Package admission runs Rego policies and Go steps as one chain. Admission, check, scan and
// the check before provisioning all judge through it.
package admission

import (
	"context"
	"encoding/json"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/review"
)

// A Phase is one of the two webhooks.
type Phase string

// The phases.
const (
	Mutate   Phase = "mutate"
	Validate Phase = "validate"
)

// A Binding is what one policy or step asks for in one phase. Matching, webhook rules, watches and RBAC all come from it.
type Binding struct {
	// Name is what findings, exceptions and metrics call it. Several steps may share one.
	Name    string           `json:"name"`
	Phase   Phase            `json:"phase"`
	Rules   match.Rules      `json:"match,omitempty"`
	OnError policies.OnError `json:"onError"`
	// SideEffects is set if it writes anything outside a dry run.
	SideEffects bool `json:"sideEffects,omitempty"`
	// Inventory lists the kinds that it reads.
	Inventory []policies.Need `json:"inventory,omitempty"`
	// ReadsNamespaces is set if it, or an exception to it, reads Namespace objects.
	ReadsNamespaces bool `json:"readsNamespaces,omitempty"`
}

// A Step is Go code in the chain. Steps run after the policies, in the order given.
type Step struct {
	Binding
	Run func(context.Context, *Request) (Result, error)
}

// A Result is what a step found.
type Result struct {
	// Object is the whole object as a mutator has edited it, or nil. It is dropped if the step fails.
	Object            map[string]any
	Denials, Warnings []policies.Violation
	// Code is the denials' status. The default is 400.
	Code int32
}

// A Request is a review as steps and hooks see it. Its methods work only until they return.
type Request struct {
	Phase       Phase
	UID         string
	Operation   string
	Kind        schema.GroupVersionKind
	Resource    schema.GroupVersionResource
	Subresource string
	Namespace   string
	Name        string
	// DryRun is also set in shadow mode, and for everything that is not admission.
	DryRun bool

	review  *review.Review
	cluster *requestCluster
}

// Object returns a copy of the object as earlier mutators left it, or nil. Numbers are [json.Number].
func (r *Request) Object() map[string]any { return r.review.Member("object") }

// OldObject is like Object.
func (r *Request) OldObject() map[string]any { return r.review.Member("oldObject") }

// UserInfo says who is asking.
func (r *Request) UserInfo() (user authenticationv1.UserInfo) {
	if data, err := json.Marshal(r.review.Member("userInfo")); err == nil {
		_ = json.Unmarshal(data, &user) // a malformed member stays empty
	}
	return user
}

// Match describes the request for [match.Matcher].
func (r *Request) Match() *match.Request { return &r.review.Request }

// NamespaceObject reads the object's Namespace, which must not be edited. It is nil if there is none.
func (r *Request) NamespaceObject(ctx context.Context) (map[string]any, error) {
	if r.Namespace == "" {
		return nil, nil
	}
	return r.cluster.Namespace(ctx, r.Namespace)
}
