package rego

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/policies"
)

// findNeeds looks for cluster data among the program's references. Where a reference names a built-in kind, the policy
// need not declare it. If a reference names no kind and none is declared, needs stays empty, which callers must refuse.
func (p *Program) findNeeds(refs []ast.Ref, declared []policies.Need) error {
	var inferred []policies.Need
	unnamed := false
	for _, ref := range refs {
		switch root, plural := constantAt(ref, 1), constantAt(ref, 2); {
		case root == "":
			p.usesInventory = p.usesInventory || len(declared) > 0
		case root == inventoryRoot && !p.supplies(ref[:2]):
			p.usesInventory = true
			if need := inventoryNeed(ref); need == nil {
				unnamed = true
			} else if !declares(declared, need[0].Kind) {
				inferred = append(inferred, need)
			}
		case root == kubernetesRoot && plural == "" && !p.supplies(ref[:2]):
			p.usesInventory, unnamed = true, true
			for _, need := range declared {
				p.addCollection(kinds.Plural(need[0].Kind), need)
			}
		case root == kubernetesRoot && plural != "" && !p.supplies(ref[:3]):
			need, err := collectionNeed(plural, declared)
			if err != nil {
				return err
			}
			p.addCollection(plural, need)
			inferred = append(inferred, need)
		}
	}
	if p.usesInventory && (!unnamed || len(declared) > 0) {
		p.needs = policies.MergeNeeds(declared, inferred)
	}
	return nil
}

func (p *Program) addCollection(plural string, need policies.Need) {
	if p.collections == nil {
		p.collections = map[string]policies.Need{}
	}
	p.usesInventory, p.collections[plural] = true, need
}

// supplies reports whether the bundles themselves have data or rules there.
func (p *Program) supplies(ref ast.Ref) bool {
	_, err := p.data.Find(ref[1:])
	return err == nil || len(p.compiler.GetRules(ref)) > 0
}

func declares(needs []policies.Need, kind string) bool {
	return slices.ContainsFunc(slices.Concat(needs...), func(k schema.GroupVersionKind) bool { return k.Kind == kind })
}

func constantAt(ref ast.Ref, i int) string {
	if i >= len(ref) {
		return ""
	}
	text, _ := ref[i].Value.(ast.String)
	return string(text)
}

// inventoryNeed reads data.inventory.cluster[version][kind] and data.inventory.namespace[_][version][kind].
func inventoryNeed(ref ast.Ref) policies.Need {
	at := 3
	if constantAt(ref, 2) == "namespace" {
		at = 4
	}
	apiVersion, kind := constantAt(ref, at), constantAt(ref, at+1)
	if apiVersion != "" && kind != "" {
		return policies.Need{schema.FromAPIVersionAndKind(apiVersion, kind)}
	}
	var need policies.Need
	for _, known := range kinds.Named(kind) {
		need = append(need, schema.GroupVersionKind{Group: known.Group, Version: known.Version, Kind: kind})
	}
	return need
}

func collectionNeed(plural string, declared []policies.Need) (policies.Need, error) {
	for _, need := range declared {
		if kinds.Plural(need[0].Kind) == plural {
			return need, nil
		}
	}
	if known, ok := kinds.FindPlural(plural); ok {
		return policies.Need{{Group: known.Group, Version: known.Version, Kind: known.Kind}}, nil
	}
	return nil, fmt.Errorf("data.kubernetes.%s is not a built-in resource: list its kind under inventory in the METADATA", plural)
}
