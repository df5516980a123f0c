package admission

import "postern.dev/postern/policies"

// Reads gathers what the bindings read from the cluster, for watches and RBAC.
func Reads(bindings []Binding) []policies.Need {
	var needs []policies.Need
	for _, binding := range bindings {
		needs = policies.MergeNeeds(needs, binding.Inventory)
		if binding.ReadsNamespaces {
			needs = policies.MergeNeeds(needs, []policies.Need{{{Version: "v1", Kind: "Namespace"}}})
		}
	}
	return needs
}
