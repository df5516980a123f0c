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
	return groupByStage(items, func(item T) kinds.Stage { return kinds.StageOf(typeOf(item).GroupKind()) })
}

// WriteStages is [Stages] for objects that are about to be written. A Service waits only for a quota, which must count it,
// and for a network policy, which must guard the pods that it exposes. With neither it goes a stage earlier:
// an apiserver hands out addresses one at a time, and can do other work meanwhile.
func WriteStages[T any](items []T, typeOf func(T) Type) [][]T {
	servicesWait := slices.ContainsFunc(items, func(item T) bool {
		kind := typeOf(item).GroupKind()
		return kind == quotaKind || kind == networkPolicyKind
	})
	return groupByStage(items, func(item T) kinds.Stage {
		kind := typeOf(item).GroupKind()
		if kind == serviceKind && !servicesWait {
			return kinds.Foundations
		}
		return kinds.StageOf(kind)
	})
}

func groupByStage[T any](items []T, stageOf func(T) kinds.Stage) [][]T {
	var byStage [kinds.Webhooks + 1][]T
	for _, item := range items {
		stage := stageOf(item)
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
