package policies

import (
	"context"
	"errors"
	"fmt"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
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
	program       *program
	input         *Input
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
	if s.input.cluster == nil {
		return errors.New("no cluster is configured")
	}
	inventory, err := s.input.cluster.Inventory(ctx, s.program.needs)
	if err != nil {
		return err
	}
	data := ast.NewObject()
	s.program.data.Foreach(data.Insert)
	if find(data, []string{inventoryRoot}) == nil {
		data.Insert(ast.StringTerm(inventoryRoot), inventory.tree())
	}
	if len(s.program.collections) > 0 {
		collections := ast.NewObject()
		if own, ok := member(data, kubernetesRoot).(ast.Object); ok {
			own.Foreach(collections.Insert)
		}
		for plural, need := range s.program.collections {
			collections.Insert(ast.StringTerm(plural), inventory.collection(need))
		}
		data.Insert(ast.StringTerm(kubernetesRoot), ast.NewTerm(collections))
	}
	s.withCluster = data
	return nil
}
