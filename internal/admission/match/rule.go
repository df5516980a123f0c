// Package match says which requests a policy, a binding or an exception covers.
// Start at [Rule], which users write. [Compile] makes a [Matcher] of rules, and that tests a request's [Attributes].
package match

import (
	"bytes"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/config/schema"
	"postern.dev/postern/internal/kube/kinds"
)

// The operations of an admission request.
const (
	Create  = "CREATE"
	Update  = "UPDATE"
	Delete  = "DELETE"
	Connect = "CONNECT"
)

// The scopes of a rule. A Namespace is itself cluster-scoped.
const (
	Cluster    = "Cluster"
	Namespaced = "Namespaced"
)

// Any matches every value of a list field.
const Any = "*"

// A Rule covers the requests that pass all of its fields. An empty field passes everything.
type Rule struct {
	// Groups, Versions and Kinds name the object. For a subresource they may name its parent
	// instead: Deployment with "scale" covers that Deployment's Scale.
	Groups   []string `json:"groups,omitempty"`
	Versions []string `json:"versions,omitempty"`
	Kinds    []string `json:"kinds,omitempty"`
	// Resources are plurals. They give exact webhook rules for kinds that are not built in.
	Resources []string `json:"resources,omitempty"`
	// Subresources holds "" for the resource itself.
	Subresources []string `json:"subresources,omitempty"`
	Operations   []string `json:"operations,omitempty"`
	Scope        string   `json:"scope,omitempty"`

	// Names are globs. An object that has no name yet is matched by its generateName.
	Names []string `json:"names,omitempty"`
	// NameRegex is unanchored.
	NameRegex string `json:"nameRegex,omitempty"`

	// Namespaces and ExcludedNamespaces are globs. A Namespace is tested by its own name and
	// labels; any other cluster-scoped object is in no namespace.
	Namespaces         []string              `json:"namespaces,omitempty"`
	ExcludedNamespaces []string              `json:"excludedNamespaces,omitempty"`
	NamespaceSelector  *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Labels and Annotations must all be present. Their values are globs, so "*" asks only for the key.
	// On a subresource they, LabelSelector and Deleting test its parent.
	Labels        map[string]string     `json:"labels,omitempty"`
	Annotations   map[string]string     `json:"annotations,omitempty"`
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitempty"`

	// Deleting asks for objects with, or without, a deletion timestamp.
	Deleting *bool `json:"deleting,omitempty"`

	// Users and UserGroups are globs over who is asking. So are ServiceAccounts, each as namespace/name.
	Users                   []string `json:"users,omitempty"`
	UserGroups              []string `json:"userGroups,omitempty"`
	ServiceAccounts         []string `json:"serviceAccounts,omitempty"`
	ExcludedUsers           []string `json:"excludedUsers,omitempty"`
	ExcludedUserGroups      []string `json:"excludedUserGroups,omitempty"`
	ExcludedServiceAccounts []string `json:"excludedServiceAccounts,omitempty"`

	// OwnLabels tests the labels of the request's own object even on a subresource, as the apiserver's objectSelector does.
	OwnLabels bool `json:"-"`
	// Equivalent makes Versions only what a webhook asks for, so that the apiserver converts to them. Any version passes.
	Equivalent bool `json:"-"`
	// Gatekeeper selects a constraint's semantics: the kind and the labels are the object's own, cluster-scoped
	// objects pass every namespace field, and generateName counts even when there is a name.
	Gatekeeper bool `json:"-"`
}

// WithDefaults narrows a rule that names no operation or subresource to the writes that can
// change an object's spec, so that it does not start to see deletes or status updates merely
// because another rule asked the apiserver for them.
func (r Rule) WithDefaults() Rule {
	defaultOperations := []string{Create, Update}
	if len(r.Subresources) == 0 {
		r.Subresources = []string{"", "ephemeralcontainers", "resize"}
		for _, kind := range r.Kinds {
			if sub, ok := kinds.SubresourceOf(kind); ok {
				r.Subresources = append(r.Subresources, sub.Name)
			}
		}
	}
	if slices.ContainsFunc(r.Subresources, connects) {
		defaultOperations = append(defaultOperations, Connect)
	}
	if len(r.Operations) == 0 {
		r.Operations = defaultOperations
	}
	return r
}

// Rules cover a request when any one of them does. No rules at all cover every request.
type Rules []Rule

// WithDefaults applies [Rule.WithDefaults] to each rule.
func (rs Rules) WithDefaults() Rules {
	if len(rs) == 0 {
		rs = Rules{{}}
	}
	narrowed := make(Rules, len(rs))
	for i, rule := range rs {
		narrowed[i] = rule.WithDefaults()
	}
	return narrowed
}

// UnmarshalJSON reads one rule or a list of them, and refuses unknown keys.
func (rs *Rules) UnmarshalJSON(data []byte) error {
	var err error
	if bytes.HasPrefix(data, []byte("{")) {
		*rs = Rules{{}}
		err = schema.DecodeStrictly(data, &(*rs)[0])
	} else {
		err = schema.DecodeStrictly(data, (*[]Rule)(rs))
	}
	if err != nil {
		return fmt.Errorf("match: %w", err)
	}
	return nil
}

func connects(subresource string) bool {
	return slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, subresource)
}
