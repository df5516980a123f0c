package preview

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/plan"
)

// A hook is the part of an item that does its work and is then left alone.
//
// Two things keep it from running twice. Its object is marked with the push that made it, so a pass that takes over from
// one that died knows the run for its own. And its outcome is saved before that object is deleted or replaced.
type hook struct {
	plan.Hook
	// Revision is that of the chart, for a Helm hook.
	Revision int `json:"revision,omitempty"`
}

// A hookStatus is the part of an itemStatus that only a hook has.
type hookStatus struct {
	// Since is the first generation whose run counts. At 0, so does an object from before the item was a hook.
	Since     int  `json:"since,omitempty"`
	Succeeded bool `json:"succeeded,omitempty"`
	// Failure is why it failed. Only a push runs it again.
	Failure string `json:"failure,omitempty"`
}

func (s hookStatus) finished() bool { return s.Succeeded || s.Failure != "" }

func (it item) isHook() bool { return it.Hook.Run != "" }

// runs reports whether an item is a hook that comes to an end of its own.
func (it item) runs() bool {
	return it.isHook() && slices.Contains([]string{"Job.batch", "Pod"}, it.GroupKind().String())
}

// unfinished reports whether an item is a hook that has yet to succeed or fail.
func (it item) unfinished() bool { return it.isHook() && !it.finished() }

func (it item) runMark(generation int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", generation, it.Hook.Event))
}

// ownsRun reports whether a live object is the run that a hook asks for, and not an earlier one.
func (it item) ownsRun(live *unstructured.Unstructured) bool {
	if live == nil {
		return false
	}
	number, event, _ := strings.Cut(apply.RunOf(live), " ")
	generation, _ := strconv.Atoi(number) // 0 if there is no mark
	return generation >= it.Since && (generation == 0 || event == it.Hook.Event)
}

// needsRun reports whether a hook's object has to be made. An earlier push's run is replaced if it has failed or is outdated.
func (it item) needsRun(live *unstructured.Unstructured, generation int) bool {
	switch {
	case it.finished():
		return false
	case !it.ownsRun(live):
		return true
	case apply.RunOf(live) == it.runMark(generation), apply.HasSucceeded(live):
		return false
	}
	return apply.HashOf(live) != it.Hash || apply.HasFailed(live)
}

// nextHookStatus says how much of a hook's work the generation before it has done.
func (e storedEnv) nextHookStatus(next item, vars map[string]string) hookStatus {
	for _, last := range e.Items {
		if last.Key() != next.Key() || !next.runs() {
			continue
		}
		once := next.Hook.Run == plan.RunOnce
		sameRevision := next.Hook.Run == plan.RunEveryRevision && last.Hook.Revision == next.Hook.Revision
		switch {
		case last.isHook() && last.Hook.Event == next.Hook.Event && (once || sameRevision):
			return hookStatus{Since: last.Since, Succeeded: last.Succeeded}
		// The Job has only now been annotated, or an older Postern ran it for this very commit.
		case !last.isHook() && (once || last.Hash == next.Hash && maps.Equal(e.Vars, vars)):
			return hookStatus{}
		}
	}
	return hookStatus{Since: e.Generation + 1}
}

// finishHooks saves the outcome of each hook that has one, and then deletes those whose policy says so.
func (p *pass) finishHooks(ctx context.Context) error {
	changed := false
	for index, it := range p.items {
		live := p.live.objects[it.Key()]
		if !it.unfinished() || p.needsApply(it) {
			continue
		}
		switch {
		case !it.runs(), apply.HasSucceeded(live):
			p.items[index].Succeeded, changed = true, true
		case apply.HasFailed(live):
			failure, err := p.whyFailed(ctx, it, live)
			if err != nil {
				return err
			}
			p.items[index].Failure, changed = failure, true
		}
	}
	if changed {
		if err := p.checkpoint(ctx); err != nil {
			return err
		}
	}

	spent := spentHooks(p.items, p.live.objects)
	if err := p.deleteObjects(ctx, spent); err != nil {
		return err
	}
	for _, deleted := range spent {
		delete(p.live.objects, apply.RefOf(deleted).Key())
	}
	return nil
}

// forgetHooks has the hooks run again in a namespace that is about to be made anew, since their work went with the old one.
func (p *pass) forgetHooks(ctx context.Context) error {
	if !slices.ContainsFunc(p.items, item.finished) {
		return nil
	}
	for index := range p.items {
		p.items[index].Succeeded, p.items[index].Failure = false, ""
	}
	return p.checkpoint(ctx)
}

// whyFailed asks while the hook's pods are still there to tell.
func (p *pass) whyFailed(ctx context.Context, it item, live *unstructured.Unstructured) (string, error) {
	verdicts, err := p.inspector().Judge(ctx, inspect.Subject{Live: live, AppliedAt: it.AppliedAt})
	if err != nil || verdicts[0].State != ready.Failed {
		return "it failed", err
	}
	return verdicts[0].Reason, nil
}

// spentHooks gives the objects that their delete policies are done with.
func spentHooks(items []item, live apply.Snapshot) (spent []*unstructured.Unstructured) {
	// A Helm hook belongs with the others of its chart and event, and all of Argo CD's belong together.
	groupOf := func(it item) string {
		if it.Hook.IsHelm() {
			return it.Hook.Chart + " " + it.Hook.Event
		}
		return ""
	}
	running, failed := map[string]bool{}, map[string]bool{}
	for _, it := range items {
		if it.Hook.Event != "" {
			running[groupOf(it)] = running[groupOf(it)] || it.unfinished()
			failed[groupOf(it)] = failed[groupOf(it)] || it.Failure != ""
		}
	}

	for _, it := range items {
		due := it.Failure != "" && it.Hook.DeleteOnFailure
		if it.Succeeded && it.Hook.DeleteOnSuccess {
			due = !running[groupOf(it)] || failed[groupOf(it)]
		}
		if found := live[it.Key()]; due && it.ownsRun(found) && !isTerminating(found) {
			spent = append(spent, found)
		}
	}
	return spent
}

// outdatedObjects are the ones to prune. As with Helm, a hook stays when a later revision does not have it.
func outdatedObjects(live apply.Snapshot, owner apply.Owner, items []item) []*unstructured.Unstructured {
	return slices.DeleteFunc(prunable(live, owner, items), func(found *unstructured.Unstructured) bool {
		return isHelmHook(found.Object)
	})
}

func isHelmHook(manifest map[string]any) bool {
	return object.String(manifest, "metadata", "annotations", object.HelmHook) != ""
}

// verdict is that on a hook that has finished, whose object may have gone.
func (s hookStatus) verdict() ready.Verdict {
	if s.Succeeded {
		return ready.Done()
	}
	return ready.Failure(s.Failure)
}
