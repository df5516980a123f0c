package rego

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego/internal/reads"
)

type (
	termKey       struct{}
	collectionKey string
)

// inventoryTerm arranges a snapshot as Gatekeeper's data.inventory does.
func inventoryTerm(inventory *policies.Inventory) (*ast.Term, error) {
	return arrange(inventory, termKey{}, func(item policies.Item) []string {
		scope := []string{"cluster"}
		if item.Namespace != "" {
			scope = []string{"namespace", item.Namespace}
		}
		return append(scope, item.Kind.GroupVersion().String(), item.Kind.Kind, item.Name)
	})
}

// collectionTerm arranges one kind as data.kubernetes.<plural> does: by namespace, if it has one, and name.
func collectionTerm(inventory *policies.Inventory, need policies.Need) (*ast.Term, error) {
	return arrange(inventory, collectionKey(need.String()), func(item policies.Item) []string {
		switch {
		case !slices.Contains(need, item.Kind):
			return nil
		case item.Namespace == "":
			return []string{item.Name}
		}
		return []string{item.Namespace, item.Name}
	})
}

// arrange builds a tree of the items that have a path, once for each snapshot.
func arrange(inventory *policies.Inventory, key any, pathOf func(policies.Item) []string) (*ast.Term, error) {
	return policies.Convert(&inventory.Conversions, key, func() (*ast.Term, error) {
		var root subtree
		var parser fastjson.Parser
		for _, item := range inventory.Items() {
			path := pathOf(item)
			if path == nil {
				continue
			}
			leaf, err := policies.Convert(item.Conversions, termKey{}, func() (*ast.Term, error) {
				parsed, err := parser.ParseBytes(item.JSON)
				if err != nil {
					return nil, fmt.Errorf("%s %s is nested more than %d deep", item.Kind.Kind, item.Name, fastjson.MaxDepth)
				}
				return reads.Whole().Term(parsed), nil
			})
			if err != nil {
				return nil, err
			}
			root.put(leaf, path)
		}
		return root.term(), nil
	})
}

// A subtree is a tree under construction. OPA's objects keep a hash of their content, so they are built from the leaves up.
type subtree struct {
	leaf     *ast.Term
	children map[string]*subtree
}

func (t *subtree) put(leaf *ast.Term, path []string) {
	for _, key := range path {
		if t.children == nil {
			t.children = map[string]*subtree{}
		}
		if t.children[key] == nil {
			t.children[key] = new(subtree)
		}
		t.leaf, t = nil, t.children[key]
	}
	t.leaf = leaf
}

func (t *subtree) term() *ast.Term {
	if t.leaf != nil {
		return t.leaf
	}
	members := make([][2]*ast.Term, 0, len(t.children))
	for key, child := range t.children {
		members = append(members, ast.Item(ast.StringTerm(key), child.term()))
	}
	return ast.ObjectTerm(members...)
}
