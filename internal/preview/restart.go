package preview

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/object"
)

// A restarter finds the workloads whose pods would go on running with a ConfigMap or a Secret that is about to change.
//
// It goes by what changes in the cluster, and puts no checksum in the plan. So nothing restarts until something does change,
// whichever version of Postern made the environment.
type restarter struct {
	target target
	plan   *storedPlan
	copies secretCopies
	live   apply.Snapshot
}

// mark gives a new cause to restart to the items that read those at the given indexes, and returns the readers' indexes.
func (r restarter) mark(ctx context.Context, items []item, indexes []int, generation int) (marked []int, err error) {
	readers := r.readers(items)
	for _, index := range indexes {
		config := items[index]
		if config.APIVersion != "v1" || len(readers[config.String()]) == 0 {
			continue
		}
		changes, err := r.changes(ctx, index, config)
		if err != nil {
			return nil, err
		}
		if !changes {
			continue
		}

		cause := restartCause(config, r.live, generation)
		for _, reader := range readers[config.String()] {
			items[reader].RestartedFor, items[reader].AppliedHash, items[reader].AppliedAt = cause, "", time.Time{}
			marked = append(marked, reader)
		}
	}
	return marked, nil
}

// restartCause names the next write of a ConfigMap or a Secret.
func restartCause(config item, live apply.Snapshot, generation int) string {
	cause := fmt.Sprintf("%s, push %d", config, generation)
	if found := live[config.Key()]; found != nil {
		cause += ", after version " + found.GetResourceVersion()
	}
	return cause
}

// readers gives, by Kind/name, the indexes of the live workloads that read each ConfigMap and Secret.
func (r restarter) readers(items []item) map[string][]int {
	readers := map[string][]int{}
	for index, it := range items {
		pod := object.PodSpec(r.plan.Manifests[index])
		// What runs to an end is not run again for this.
		ends := slices.Contains([]string{"Never", "OnFailure"}, object.String(pod, "restartPolicy"))
		if ends || it.isHook() || r.live[it.Key()] == nil {
			continue
		}
		for _, name := range object.Configuration(pod) {
			readers[name] = append(readers[name], index)
		}
	}
	return readers
}

// changes reports whether the item brings other data than the cluster has. Repairing drift does not count.
func (r restarter) changes(ctx context.Context, index int, config item) (bool, error) {
	wanted, seen := r.plan.object(index, r.target.owner, r.copies), r.live[config.Key()]
	if seen == nil {
		return config.pending() && !config.isHook(), nil
	}
	if apply.HashOf(seen) == wanted.Hash {
		return false, nil
	}
	live, err := r.target.applier.Get(ctx, config.Ref)
	return live != nil && r.target.owner.ChangesData(wanted, live), err
}

// restartReaders saves which workloads a round makes stale before it is written, so that a crash loses no restart.
func (p *pass) restartReaders(ctx context.Context, round []int, copies secretCopies) (marked []int, err error) {
	readers := restarter{target: p.target, plan: p.plan, copies: copies, live: p.live.objects}
	marked, err = readers.mark(ctx, p.items, round, p.record.Value.Generation)
	if err != nil || len(marked) == 0 {
		return nil, err
	}
	return marked, p.checkpoint(ctx)
}

// comingWrites gives the causes that the ConfigMaps and Secrets which are still to be written would give.
//
// A reader in an earlier wave can be written with such a cause, if a pass died or failed between saving it and that write.
// The cause must not be spent then, or the write would restart nothing.
func (p *pass) comingWrites() map[string]bool {
	causes := map[string]bool{}
	for _, it := range p.items {
		if it.APIVersion == "v1" && p.needsApply(it) {
			causes[restartCause(it, p.live.objects, p.record.Value.Generation)] = true
		}
	}
	return causes
}

// marked adds what the record knows of an item's runs and restarts to its object.
func (it item) marked(wanted apply.Object, generation int) apply.Object {
	switch {
	case it.isHook():
		return wanted.ForRun(it.runMark(generation))
	case it.RestartedFor != "":
		return wanted.RestartedFor(it.RestartedFor)
	}
	return wanted
}

// needsRetry reports whether a push has something to do for an object that it leaves unchanged.
func needsRetry(live *unstructured.Unstructured) bool {
	return apply.IsFailedJob(live) || apply.IsScaledToZero(live)
}
