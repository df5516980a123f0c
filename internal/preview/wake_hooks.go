package preview

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/preview/asleep"
)

// maxWakeWait bounds how long a hook waits for the last push's workloads, which may be what the new push mends.
const maxWakeWait = 3 * time.Minute

// holdsUpPush reports whether an item is a hook that has yet to succeed before the workloads may be changed.
func (it item) holdsUpPush() bool {
	return it.runs() && it.Hook.Event != "" && !it.Hook.IsPost() && !it.Succeeded
}

// staysAwake reports whether an item is a hook that no wake would write again: one that comes to an end, or one that the
// next push would leave out.
func (it item) staysAwake(manifest map[string]any) bool {
	events := object.String(manifest, "metadata", "annotations", object.HelmHook)
	return it.isHook() || events != "" && !strings.Contains(strings.ToLower(events), "upgrade")
}

// wakeForHooks starts the sleeping workloads as they were, if a hook comes before their new versions: a migration needs the
// database of the last push. It reports whether the hooks should wait for them.
func (p *pass) wakeForHooks(ctx context.Context) (waits bool, err error) {
	if !slices.ContainsFunc(p.items, item.holdsUpPush) {
		return false, nil
	}
	var objects []apply.Object
	for index, it := range p.items {
		live := p.live.objects[it.Key()]
		// Of a CronJob only metadata was read, and it can stay suspended until its turn.
		if !asleep.Stops(it.GroupKind()) || !needsWholeObject(it.GroupKind()) || !asleep.Marked(live) || isTerminating(live) {
			continue
		}
		if err := p.loadPlan(ctx); err != nil {
			return false, err
		}
		objects = append(objects, p.target.owner.Prepare(asleep.Waking(live, p.plan.Manifests[index])))
	}
	if err := p.applyTogether(ctx, objects); err != nil {
		return false, err
	}

	wokeAt := p.record.Value.Sleep.WokeAt
	hasBegun := func(it item) bool { return it.holdsUpPush() && !it.pending() }
	if slices.ContainsFunc(p.items, hasBegun) || p.reconciler.now().Sub(wokeAt) > maxWakeWait {
		return false, nil
	}
	var subjects []inspect.Subject
	for _, live := range p.live.waking(p.items) {
		subjects = append(subjects, inspect.Subject{Live: live, AppliedAt: wokeAt})
	}
	return p.anyStarting(ctx, subjects)
}

// waking gives the workloads that [pass.wakeForHooks] has started, and that the push has yet to reach.
func (l liveState) waking(items []item) (waking []*unstructured.Unstructured) {
	for _, it := range items {
		if live := l.objects[it.Key()]; asleep.IsWaking(live) {
			waking = append(waking, live)
		}
	}
	return waking
}
