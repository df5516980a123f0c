package rego

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unique"
	"weak"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego/internal/reads"
)

// OPA's form of an object is some ten times its JSON, and a collection of them must be built anew when one changes.
// Two shortcuts keep the cost of the inventory to what a policy reads of it:
//
//  1. Pruned objects. Only the fields that the program can read are converted; see [reads.AnalyzeObjects].
//  2. Collections that are not built. A value gets into a rule only where one of its references ends. On the way there,
//     OPA asks a collection for nothing but its keys and its members. So a collection is built only if some reference
//     can end at it or above it, and is otherwise a [listing]. Where OPA does want more of one, as it does to merge
//     data under with, the policy is run again with every collection built.

// An inventoryView is how one program sees the inventory.
type inventoryView struct {
	objects *reads.Shape
	key     policies.ExpiringKey // an objectsKey
	// ends are the program's references into data, without that word.
	ends      []ast.Ref
	buildsAll bool
}

// An objectsKey is that of conversions, which an engine's programs share if they read the same fields.
type objectsKey struct {
	engine weak.Pointer[Engine]
	fields unique.Handle[string]
}

// Expired reports whether the engine's policies are gone, as they are after a reload.
func (k objectsKey) Expired() bool { return k.engine.Value() == nil }

// newView is for a program that reaches this much, and whose objects need hold no more than a shape.
func (p *Program) newView(reach reads.Reach, objects *reads.Shape) inventoryView {
	view := inventoryView{objects: objects, buildsAll: p.view.buildsAll}
	if p.engine.settings.NoShortcuts {
		view = inventoryView{objects: reads.Whole(), buildsAll: true}
	}
	view.key = objectsKey{weak.Make(p.engine), unique.Make(view.objects.Identity())}
	for _, ref := range reach.Data {
		view.ends = append(view.ends, ref[1:])
	}
	return view
}

// runOnListings is Run for a program that reads the inventory. OPA has no way to refuse a kind of object but to panic.
// A panic for any other reason comes again in the second run.
func (p *Program) runOnListings(ctx context.Context, request *policies.Request) (result policies.Result, err error) {
	defer fault.Recover(func(*fault.Panic) {
		built := *p
		built.view.buildsAll = true
		result, err = built.run(ctx, request)
	})
	return p.run(ctx, request)
}

// builds reports whether a reference can end at or above a path.
func (v *inventoryView) builds(path []string) bool {
	return v.buildsAll || slices.ContainsFunc(v.ends, func(end ast.Ref) bool {
		if len(end) > len(path) {
			return false
		}
		for i, term := range end {
			if constant, ok := term.Value.(ast.String); ok && string(constant) != path[i] {
				return false
			}
		}
		return true
	})
}

// An inventoryReader converts a snapshot for one evaluation. An object that cannot be converted stops that evaluation.
type inventoryReader struct {
	view   *inventoryView
	guard  *guard
	parser fastjson.Parser
	// OPA asks for an object again at each step into it.
	last     *policies.Item
	lastTerm *ast.Term
}

// value gives what is at a place, whose path in data is given.
func (r *inventoryReader) value(at place, path []string) ast.Value {
	switch {
	case at.level == fields:
		return r.object(at.item).Value
	case r.view.builds(path):
		defer r.guard.exclude()() // it is built once for all requests, so it is not this policy's time or memory
		return r.built(at).Value
	}
	return &listing{reader: r, at: at, path: slices.Clone(path)}
}

// object converts an item, and keeps that for other requests while memory has room.
func (r *inventoryReader) object(item *policies.Item) *ast.Term {
	if item == r.last {
		return r.lastTerm
	}
	convert := func() (*ast.Term, error) { return r.convert(item) }
	if item.Keeps(r.view.key) {
		r.lastTerm = r.orStop(policies.Convert(&item.Conversions, r.view.key, func() (*ast.Term, error) {
			defer r.guard.exclude()()
			return convert()
		}))
	} else {
		r.lastTerm = r.orStop(convert())
	}
	r.last = item
	return r.lastTerm
}

func (r *inventoryReader) convert(item *policies.Item) (*ast.Term, error) {
	parsed, err := r.parser.ParseBytes(item.JSON)
	if err != nil {
		return nil, fmt.Errorf("read the inventory: %s %s is nested more than %d deep", item.Kind.Kind, item.Name, fastjson.MaxDepth)
	}
	return r.view.objects.Term(parsed), nil
}

func (r *inventoryReader) orStop(term *ast.Term, err error) *ast.Term {
	if err != nil {
		r.guard.stopped = err
		return ast.InternedNullTerm
	}
	return term
}

func (r *inventoryReader) built(at place) *ast.Term { return r.orStop(r.build(at)) }

type builtKey struct {
	policies.ExpiringKey
	level level
	kind  storedKind // of a collection
}

// build makes all that is under a place. After a change, only the changed group and what is above it are made again.
func (r *inventoryReader) build(at place) (*ast.Term, error) {
	members := func() (*ast.Term, error) { return r.members(at) }
	switch {
	case at.level == fields:
		return policies.Convert(&at.item.Conversions, r.view.key, func() (*ast.Term, error) { return r.convert(at.item) })
	case at.level == names:
		return policies.Convert(&at.group.Conversions, r.view.key, members)
	case at.level == namespaces:
		return policies.Convert(&at.inventory.Conversions, builtKey{ExpiringKey: r.view.key, level: namespaces}, members)
	case at.level == collection && len(at.kinds) > 0:
		return policies.Convert(&at.inventory.Conversions, builtKey{r.view.key, collection, at.kinds[0]}, members)
	}
	return members() // there are no more of them than there are kinds
}

func (r *inventoryReader) members(at place) (*ast.Term, error) {
	keys := at.keys()
	members := make([][2]*ast.Term, len(keys))
	for i, key := range keys {
		child, _ := at.child(key)
		member, err := r.build(child)
		if err != nil {
			return nil, err
		}
		members[i] = ast.Item(ast.StringTerm(key), member)
	}
	return ast.ObjectTerm(members...), nil
}

// A listing is a collection that OPA only passes through. It has just the methods that this takes.
// The embedded object is nil, so that any other use panics, and cannot give a wrong verdict.
type listing struct {
	ast.Object
	reader *inventoryReader
	at     place
	path   []string
}

var errNotFound = errors.New("not found")

// Find goes down a reference, and converts only what is at its end.
func (l *listing) Find(ref ast.Ref) (ast.Value, error) {
	var room [8]string
	at, path := l.at, append(room[:0], l.path...)
	for ; len(ref) > 0 && at.level != fields; ref = ref[1:] {
		key, isText := ref[0].Value.(ast.String)
		child, exists := at.child(string(key))
		if !isText || !exists {
			return nil, errNotFound
		}
		at, path = child, append(path, string(key))
	}
	if len(ref) > 0 {
		return l.reader.object(at.item).Value.Find(ref)
	}
	return l.reader.value(at, path), nil
}

// Get gives nil if there is no such member.
func (l *listing) Get(key *ast.Term) *ast.Term {
	value, err := l.Find(ast.Ref{key})
	if err != nil {
		return nil
	}
	return ast.NewTerm(value)
}

// KeysIterator goes through the keys in order.
func (l *listing) KeysIterator() ast.ObjectKeysIterator { return &keyIterator{l.at.keys()} }

type keyIterator struct{ rest []string }

// Next gives false after the last key.
func (k *keyIterator) Next() (*ast.Term, bool) {
	if len(k.rest) == 0 {
		return nil, false
	}
	key := k.rest[0]
	k.rest = k.rest[1:]
	return ast.StringTerm(key), true
}
