package policies

import (
	"fmt"
	"slices"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// An Item is an object converted for OPA, once, however many snapshots it is in.
type Item struct {
	kind            schema.GroupVersionKind
	namespace, name string
	term            *ast.Term
}

// NewItem converts an object.
func NewItem(object map[string]any) (Item, error) {
	u := unstructured.Unstructured{Object: object}
	value, err := ast.InterfaceToValue(object)
	if err != nil {
		return Item{}, fmt.Errorf("%s %s: %w", u.GetKind(), u.GetName(), err)
	}
	return Item{u.GroupVersionKind(), u.GetNamespace(), u.GetName(), ast.NewTerm(value)}, nil
}

// An Inventory is an immutable snapshot of cluster objects.
type Inventory struct {
	items       []Item
	tree        func() *ast.Term
	collections sync.Map // a Need's text to its *ast.Term
}

// NewInventory makes a snapshot. Of two items with one identity, the later counts.
func NewInventory(items []Item) *Inventory {
	inventory := &Inventory{items: items}
	inventory.tree = sync.OnceValue(func() *ast.Term {
		root := branch{}
		for _, item := range items {
			scope := []string{"cluster"}
			if item.namespace != "" {
				scope = []string{"namespace", item.namespace}
			}
			root.put(item.term, append(scope, item.kind.GroupVersion().String(), item.kind.Kind, item.name)...)
		}
		return root.term()
	})
	return inventory
}

// Items lists what the snapshot holds. The caller must not edit the list.
func (inv *Inventory) Items() []Item { return inv.items }

// collection arranges one kind as data.kubernetes.<plural> does: by namespace, if it has one, and name.
func (inv *Inventory) collection(need Need) *ast.Term {
	if known, ok := inv.collections.Load(need.String()); ok {
		return known.(*ast.Term)
	}
	root := branch{}
	for _, item := range inv.items {
		switch {
		case !slices.Contains(need, item.kind):
		case item.namespace == "":
			root.put(item.term, item.name)
		default:
			root.put(item.term, item.namespace, item.name)
		}
	}
	term := root.term()
	inv.collections.Store(need.String(), term)
	return term
}

// A branch is a tree under construction. OPA's objects keep a hash of their content, so they are built from the leaves up.
type branch map[string]*twig

type twig struct {
	leaf  *ast.Term
	below branch
}

func (b branch) put(leaf *ast.Term, path ...string) {
	if len(path) == 1 {
		b[path[0]] = &twig{leaf: leaf}
		return
	}
	if b[path[0]] == nil || b[path[0]].below == nil {
		b[path[0]] = &twig{below: branch{}}
	}
	b[path[0]].below.put(leaf, path[1:]...)
}

func (b branch) term() *ast.Term {
	members := make([][2]*ast.Term, 0, len(b))
	for key, t := range b {
		value := t.leaf
		if value == nil {
			value = t.below.term()
		}
		members = append(members, ast.Item(ast.StringTerm(key), value))
	}
	return ast.ObjectTerm(members...)
}
