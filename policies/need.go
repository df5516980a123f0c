package policies

import (
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
)

// A Need is a kind that a policy reads from the cluster, in each group and version that would do.
// The cluster must serve at least one of them.
type Need []schema.GroupVersionKind

func (n Need) String() string {
	names := make([]string, len(n))
	for i, kind := range n {
		names[i] = kind.GroupVersion().String() + "/" + kind.Kind
	}
	return strings.Join(names, " or ")
}

// MarshalText writes the need as METADATA does.
func (n Need) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText reads what MarshalText writes.
func (n *Need) UnmarshalText(text []byte) (err error) {
	*n, err = parseNeed(string(text))
	return err
}

func parseNeed(text string) (Need, error) {
	var need Need
	for choice := range strings.SplitSeq(text, " or ") {
		cut := strings.LastIndex(choice, "/")
		version, err := schema.ParseGroupVersion(choice[:max(cut, 0)])
		if err != nil || version.Version == "" || cut == len(choice)-1 {
			return nil, fmt.Errorf("inventory: %q is not an apiVersion and a kind, such as networking.k8s.io/v1/Ingress", choice)
		}
		need = append(need, version.WithKind(choice[cut+1:]))
	}
	return need, nil
}

// MergeNeeds joins lists of needs, each need once.
func MergeNeeds(lists ...[]Need) []Need {
	var merged []Need
	for _, need := range slices.Concat(lists...) {
		if !slices.ContainsFunc(merged, func(other Need) bool { return slices.Equal(need, other) }) {
			merged = append(merged, need)
		}
	}
	return merged
}

// findNeeds looks for cluster data among the program's references. Where a reference names a built-in kind, the policy
// need not declare it. If one names no kind and none is declared, needs stays empty, which is an error and not an empty inventory.
func (p *program) findNeeds(refs []ast.Ref, declared []Need) error {
	var inferred []Need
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
				p.addCollection(match.Plural(need[0].Kind), need)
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
		p.needs = MergeNeeds(declared, inferred)
	}
	return nil
}

func (p *program) addCollection(plural string, need Need) {
	if p.collections == nil {
		p.collections = map[string]Need{}
	}
	p.usesInventory, p.collections[plural] = true, need
}

// supplies reports whether the bundles themselves have data or rules there.
func (p *program) supplies(ref ast.Ref) bool {
	_, err := p.data.Find(ref[1:])
	return err == nil || len(p.compiler.GetRules(ref)) > 0
}

func declares(needs []Need, kind string) bool {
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
func inventoryNeed(ref ast.Ref) Need {
	at := 3
	if constantAt(ref, 2) == "namespace" {
		at = 4
	}
	apiVersion, kind := constantAt(ref, at), constantAt(ref, at+1)
	if apiVersion != "" && kind != "" {
		return Need{schema.FromAPIVersionAndKind(apiVersion, kind)}
	}
	var need Need
	for _, known := range match.BuiltinKinds(kind) {
		need = append(need, schema.GroupVersionKind{Group: known.Group, Version: known.Version, Kind: kind})
	}
	return need
}

func collectionNeed(plural string, declared []Need) (Need, error) {
	for _, need := range declared {
		if match.Plural(need[0].Kind) == plural {
			return need, nil
		}
	}
	if known, ok := match.BuiltinResource(plural); ok {
		return Need{{Group: known.Group, Version: known.Version, Kind: known.Kind}}, nil
	}
	return nil, fmt.Errorf("data.kubernetes.%s is not a built-in resource: list its kind under inventory in the METADATA", plural)
}
