package rego

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego/internal/reads"
)

// findNeeds looks for cluster data among the program's references. Where a reference names a built-in kind, the policy
// need not declare it. If a reference names no kind and none is declared, needs stays empty, which callers must refuse.
func (p *Program) findNeeds(declared []policies.Need) error {
	var inferred []policies.Need
	unnamed := false
	for _, ref := range p.dataRefs(declared) {
		switch root, plural := constantAt(ref, 1), constantAt(ref, 2); {
		case root == inventoryRoot && !p.supplies(ref[:2]):
			p.usesInventory = true
			if need := inventoryNeed(ref); need == nil {
				unnamed = true
			} else if !declares(declared, need[0].Kind) {
				inferred = append(inferred, need)
			}
		case root == kubernetesRoot && plural == "" && !p.hasData(ref[:2]) && (len(declared) > 0 || !p.supplies(ref[:2])):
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
	if p.usesInventory {
		p.view = p.newView(p.reach, reads.AnalyzeObjects(p.compiler, p.refs()))
	}
	if p.usesInventory && (!unnamed || len(declared) > 0) {
		p.needs = policies.MergeNeeds(declared, inferred)
	}
	return nil
}

// dataRefs lists the program's references into data. One whose root is computed, as in data[root].namespace,
// is spelt out for each root of cluster data in which it could find something.
func (p *Program) dataRefs(declared []policies.Need) []ast.Ref {
	var refs []ast.Ref
	for _, ref := range p.reach.Data {
		if constantAt(ref, 1) != "" {
			refs = append(refs, ref)
			continue
		}
		under := func(root string) ast.Ref {
			return slices.Concat(ref[:1], ast.Ref{ast.StringTerm(root)}, ref[min(2, len(ref)):])
		}
		next := constantAt(ref, 2)
		if next == "" || next == "cluster" || next == "namespace" {
			refs = append(refs, under(inventoryRoot))
		}
		if _, err := collectionNeed(next, declared); next == "" || err == nil {
			refs = append(refs, under(kubernetesRoot))
		}
	}
	return refs
}

func (p *Program) addCollection(plural string, need policies.Need) {
	if p.collections == nil {
		p.collections = map[string]policies.Need{}
	}
	p.usesInventory, p.collections[plural] = true, need
}

// supplies reports whether the bundles themselves have data or rules there.
func (p *Program) supplies(ref ast.Ref) bool {
	return p.hasData(ref) || len(p.compiler.GetRules(ref)) > 0
}

func (p *Program) hasData(ref ast.Ref) bool {
	_, err := p.data.Find(ref[1:])
	return err == nil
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
	switch constantAt(ref, 2) {
	case "":
		return nil // the scope decides where the kind stands
	case "namespace":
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
