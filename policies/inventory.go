package policies

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/benbjohnson/immutable"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// An Inventory is an immutable snapshot of cluster objects, by kind, namespace and name. The zero value is empty.
//
// A changed snapshot shares all that did not change with the one before, conversions included.
// So a change costs the logarithm of the size, and a review goes on seeing the snapshot that it began with.
type Inventory struct {
	kinds       map[schema.GroupVersionKind]*immutable.SortedMap[string, *ItemGroup]
	Conversions Conversions
}

// An ItemGroup is a snapshot's objects of one kind in one namespace. A nil group has none, and any other has some.
type ItemGroup struct {
	// Namespace is "" for cluster-scoped objects.
	Namespace   string
	Conversions Conversions

	items *immutable.SortedMap[string, *Item]
}

type byText struct{}

func (byText) Compare(a, b string) int { return strings.Compare(a, b) }

// With derives the snapshot that also has these items. Each replaces any other of its kind, namespace and name.
func (inv *Inventory) With(items ...*Item) *Inventory {
	derived := inv.derive()
	for _, item := range items {
		derived.setGroup(item, derived.itemsBeside(item).Set(item.Name, item))
	}
	return derived
}

// Without derives the snapshot that has nothing of the item's kind, namespace and name.
func (inv *Inventory) Without(item *Item) *Inventory {
	derived := inv.derive()
	derived.setGroup(item, derived.itemsBeside(item).Delete(item.Name))
	return derived
}

// Join derives the snapshot that has the objects of both. Where both have one, the other's counts.
func (inv *Inventory) Join(other *Inventory) *Inventory {
	joined := inv.derive()
	for kind, groups := range other.kinds {
		switch joined.kinds[kind] {
		case nil, groups:
			joined.kinds[kind] = groups
		default:
			for group := range values(groups) {
				joined = joined.With(slices.Collect(group.Items())...)
			}
		}
	}
	return joined
}

func (inv *Inventory) derive() *Inventory {
	derived := &Inventory{kinds: map[schema.GroupVersionKind]*immutable.SortedMap[string, *ItemGroup]{}}
	maps.Copy(derived.kinds, inv.kinds)
	return derived
}

func (inv *Inventory) itemsBeside(item *Item) *immutable.SortedMap[string, *Item] {
	if group := inv.Group(item.Kind, item.Namespace); group != nil {
		return group.items
	}
	return immutable.NewSortedMap[string, *Item](byText{})
}

// setGroup replaces the group that an item belongs to. It is only for a snapshot that is not yet shared.
func (inv *Inventory) setGroup(item *Item, items *immutable.SortedMap[string, *Item]) {
	groups := cmp.Or(inv.kinds[item.Kind], immutable.NewSortedMap[string, *ItemGroup](byText{}))
	if items.Len() > 0 {
		groups = groups.Set(item.Namespace, &ItemGroup{Namespace: item.Namespace, items: items})
	} else {
		groups = groups.Delete(item.Namespace)
	}

	inv.kinds[item.Kind] = groups
	if groups.Len() == 0 {
		delete(inv.kinds, item.Kind)
	}
}

// Kinds lists the kinds that have objects, in a fixed order.
func (inv *Inventory) Kinds() []schema.GroupVersionKind {
	return slices.SortedFunc(maps.Keys(inv.kinds), func(a, b schema.GroupVersionKind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Kind, b.Kind))
	})
}

// IsNamespaced reports whether an object of the kind is in a namespace.
func (inv *Inventory) IsNamespaced(kind schema.GroupVersionKind) bool {
	for group := range values(inv.kinds[kind]) {
		if group.Namespace != "" {
			return true
		}
	}
	return false
}

// Groups lists a kind's objects by namespace.
func (inv *Inventory) Groups(kind schema.GroupVersionKind) []*ItemGroup {
	return slices.Collect(values(inv.kinds[kind]))
}

// Group gives a kind's objects in one namespace.
func (inv *Inventory) Group(kind schema.GroupVersionKind, namespace string) *ItemGroup {
	groups := inv.kinds[kind]
	if groups == nil {
		return nil
	}
	group, _ := groups.Get(namespace)
	return group
}

// Item gives nil if there is none of that name.
func (g *ItemGroup) Item(name string) *Item {
	if g == nil {
		return nil
	}
	item, _ := g.items.Get(name)
	return item
}

// Items yields them by name.
func (g *ItemGroup) Items() iter.Seq[*Item] {
	if g == nil {
		return values[*Item](nil)
	}
	return values(g.items)
}

// Matching yields the items whose labels a selector matches, by name.
func (g *ItemGroup) Matching(selector labels.Selector) iter.Seq[*Item] {
	return func(yield func(*Item) bool) {
		for item := range g.Items() {
			matches := selector.Empty() || selector.Matches(item.labels())
			if matches && !yield(item) {
				return
			}
		}
	}
}

func values[T any](sorted *immutable.SortedMap[string, T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		if sorted == nil {
			return
		}
		for entries := sorted.Iterator(); !entries.Done(); {
			_, value, _ := entries.Next()
			if !yield(value) {
				return
			}
		}
	}
}
