package rego

import (
	"context"
	"fmt"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"

	"postern.dev/postern/policies"
)

// The roots under data where cluster objects appear: Gatekeeper's, and that of OPA's Kubernetes guide.
const (
	inventoryRoot  = "inventory"
	kubernetesRoot = "kubernetes"
)

// A store serves data to one evaluation: the bundles', and the cluster's once it is asked for.
// Both are immutable, so it needs no transactions.
type store struct {
	storage.Store // OPA's evaluator calls only Read
	program       *Program
	request       *policies.Request
	guard         *guard

	inventory *policies.Inventory
	reader    *inventoryReader
}

func (s *store) Read(ctx context.Context, _ storage.Transaction, path storage.Path) (any, error) {
	var value ast.Value
	if s.program.usesInventory && (len(path) == 0 || path[0] == inventoryRoot || path[0] == kubernetesRoot) {
		if err := s.loadCluster(ctx); err != nil {
			return nil, fmt.Errorf("read the inventory: %w", err)
		}
		value = s.withCluster(path)
	} else {
		value = find(s.program.data, path)
	}
	if value == nil {
		return nil, &storage.Error{Code: storage.NotFoundErr}
	}
	return value, nil
}

func (s *store) loadCluster(ctx context.Context) (err error) {
	if s.inventory == nil {
		defer s.guard.exclude()() // a long list is the cluster's time and memory, and not this policy's
		s.inventory, err = s.request.Inventory(ctx, s.program.needs)
		s.reader = &inventoryReader{view: &s.program.view, guard: s.guard}
	}
	return err
}

// withCluster finds a path in the bundles' data with the cluster's laid over it.
func (s *store) withCluster(path []string) ast.Value {
	switch {
	case len(path) == 0:
		return s.root()
	case path[0] == inventoryRoot && member(s.program.data, inventoryRoot) == nil:
		return s.below(inventoryPlace(s.inventory), path)
	case path[0] == inventoryRoot || len(s.program.collections) == 0:
	case len(path) == 1 && member(s.program.data, kubernetesRoot) != nil:
		return s.collections().Value
	case len(path) == 1 || s.program.collections[path[1]] != nil:
		return s.below(kubernetesPlace(s.inventory, s.program.collections), path)
	}
	return find(s.program.data, path)
}

// below follows a path from the place that its first key leads to.
func (s *store) below(at place, path []string) ast.Value {
	depth := 1
	for ; depth < len(path) && at.level != fields; depth++ {
		var exists bool
		if at, exists = at.child(path[depth]); !exists {
			return nil
		}
	}
	return find(s.reader.value(at, path[:depth]), path[depth:])
}

// root is all of data. OPA copies it, so everything in it is built.
func (s *store) root() ast.Value {
	defer s.guard.exclude()()
	data := ast.NewObject()
	s.program.data.Foreach(data.Insert)
	if member(data, inventoryRoot) == nil {
		data.Insert(ast.StringTerm(inventoryRoot), s.reader.built(inventoryPlace(s.inventory)))
	}
	if len(s.program.collections) > 0 {
		data.Insert(ast.StringTerm(kubernetesRoot), s.collections())
	}
	return data
}

// collections is all of data.kubernetes.
func (s *store) collections() *ast.Term {
	defer s.guard.exclude()()
	collections := ast.NewObject()
	if own, ok := member(s.program.data, kubernetesRoot).(ast.Object); ok {
		own.Foreach(collections.Insert)
	}
	for plural, need := range s.program.collections {
		collections.Insert(ast.StringTerm(plural), s.reader.built(collectionPlace(s.inventory, need)))
	}
	return ast.NewTerm(collections)
}
