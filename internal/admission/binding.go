package admission

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
)

// A Binding is what one policy asks for in one phase. Matching, webhook rules, watches and RBAC all come from it.
type Binding struct {
	// Name is the policy's. Several bindings may share one.
	Name    string           `json:"name"`
	Phase   policies.Phase   `json:"phase"`
	Rules   match.Rules      `json:"match,omitempty"`
	OnError policies.OnError `json:"onError"`
	// SideEffects is set if it writes anything outside a dry run.
	SideEffects bool `json:"sideEffects,omitempty"`
	// Inventory lists the kinds that it reads.
	Inventory []policies.Need `json:"inventory,omitempty"`
	// ReadsNamespaces is set if it, or an exception to it, reads Namespace objects.
	ReadsNamespaces bool `json:"readsNamespaces,omitempty"`
	// Authorizes is set if it asks the cluster what a user may do.
	Authorizes bool `json:"authorizes,omitempty"`
	// Parents are the resources that it, or an exception to it, gets to test a selector on a subresource.
	Parents []schema.GroupResource `json:"-"`
}

// Reads gathers what the bindings read from the cluster, for watches and RBAC.
func Reads(bindings []Binding) []policies.Need {
	var needs []policies.Need
	for _, binding := range bindings {
		needs = policies.MergeNeeds(needs, binding.Inventory)
		if binding.ReadsNamespaces {
			needs = policies.MergeNeeds(needs, []policies.Need{inventory.Namespaces})
		}
	}
	return needs
}
