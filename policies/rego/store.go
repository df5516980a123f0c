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
	withCluster   ast.Object
}

func (s *store) Read(ctx context.Context, _ storage.Transaction, path storage.Path) (any, error) {
	root := s.program.data
	if s.program.usesInventory && (len(path) == 0 || path[0] == inventoryRoot || path[0] == kubernetesRoot) {
		if err := s.loadCluster(ctx); err != nil {
			return nil, fmt.Errorf("read the inventory: %w", err)
		}
		root = s.withCluster
	}
	if value := find(root, path); value != nil {
		return value, nil
	}
	return nil, &storage.Error{Code: storage.NotFoundErr}
}

func (s *store) loadCluster(ctx context.Context) error {
	if s.withCluster != nil {
		return nil
	}
	inventory, err := s.request.Inventory(ctx, s.program.needs)
	if err != nil {
		return err
	}
	// Converting the inventory is done once for all requests, so it is not this policy's time or memory.
	defer s.guard.exclude()()

	data := ast.NewObject()
	s.program.data.Foreach(data.Insert)
	if find(data, []string{inventoryRoot}) == nil {
		tree, err := inventoryTerm(inventory)
		if err != nil {
			return err
		}
		data.Insert(ast.StringTerm(inventoryRoot), tree)
	}
	if len(s.program.collections) > 0 {
		collections := ast.NewObject()
		if own, ok := member(data, kubernetesRoot).(ast.Object); ok {
			own.Foreach(collections.Insert)
		}
		for plural, need := range s.program.collections {
			collection, err := collectionTerm(inventory, need)
			if err != nil {
				return err
			}
			collections.Insert(ast.StringTerm(plural), collection)
		}
		data.Insert(ast.StringTerm(kubernetesRoot), ast.NewTerm(collections))
	}
	s.withCluster = data
	return nil
}
