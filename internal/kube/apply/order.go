package apply

import (
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"postern.dev/postern/internal/kube/kinds"
)

// parallelWrites keeps one environment from taking all of its account's seats in the apiserver.
const parallelWrites = 16

// Stages groups items by the stage of their kind, in order, leaving out empty stages.
func Stages[T any](items []T, typeOf func(T) Type) [][]T {
	var byStage [kinds.Webhooks + 1][]T
	for _, item := range items {
		stage := kinds.StageOf(typeOf(item).GroupKind())
		byStage[stage] = append(byStage[stage], item)
	}
	return slices.DeleteFunc(byStage[:], func(stage []T) bool { return len(stage) == 0 })
}

// Each runs do on every item, in parallel, and joins the errors in the items' order.
func Each[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	failures := make([]error, len(items))
	for index, item := range items {
		group.Go(func() error {
			failures[index] = do(index, item)
			return nil
		})
	}
	_ = group.Wait() // the errors are in failures
	return errors.Join(failures...)
}
