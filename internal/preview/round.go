package preview

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/preview/asleep"
	"postern.dev/postern/internal/preview/stack"
)

// nextRound gives the indexes of the untried items that need applying and wait for nothing.
func (p *pass) nextRound(ctx context.Context, tried map[int]bool) (round []int, err error) {
	gates := &gates{pass: p, open: map[int]bool{}, ready: map[int]bool{}}
	for index, it := range p.items {
		if tried[index] || !p.needsApply(it) || (it.NeedsStack && !stack.AllReady(p.live.shared)) {
			continue
		}
		if gates.isOpen(ctx, index) {
			round = append(round, index)
		}
	}
	return round, gates.err
}

// gates remember, for one round, which items have nothing left to wait for.
type gates struct {
	pass        *pass
	open, ready map[int]bool
	err         error
}

// isOpen reports whether all that comes before an item is in place. It looks the whole way back, or an object that a push
// leaves unchanged would let the next wave start ahead of a migration.
func (g *gates) isOpen(ctx context.Context, index int) bool {
	open, known := g.open[index]
	if known {
		return open
	}
	p := g.pass
	unready := func(other int) bool {
		return p.needsApply(p.items[other]) || !g.isOpen(ctx, other) || !g.isReady(ctx, other)
	}
	// A waking environment's routes wait for its pods, which may wait for the hook that follows those routes.
	holdsUp := func(other int) bool {
		it := p.items[other]
		isHeld := asleep.Diverts(it.GroupKind()) && asleep.Marked(p.live.objects[it.Key()])
		return !g.isOpen(ctx, other) || p.needsApply(it) && !isHeld
	}
	g.open[index] = !slices.ContainsFunc(p.items[index].Follows, holdsUp) && !slices.ContainsFunc(p.items[index].DependsOn, unready)
	return g.open[index]
}

func (g *gates) isReady(ctx context.Context, index int) bool {
	it := g.pass.items[index]
	if it.isHook() {
		return it.Succeeded
	}
	if _, known := g.ready[index]; !known && g.err == nil {
		live := g.pass.live.objects[it.Key()]
		g.ready[index], g.err = g.pass.inspector().IsReady(ctx, live)
		g.ready[index] = g.ready[index] && !it.hasOldPods(live)
	}
	return g.ready[index]
}

func (p *pass) inspector() inspect.Inspector {
	return p.reconciler.assessor.inspector(p.target, p.record.Value, p.live.shared)
}

// blocker gives the index of an earlier item that this one waits for, or -1.
func (it item) blocker(verdicts []ready.Verdict, isWritten func(index int) bool) int {
	for _, other := range slices.Concat(it.DependsOn, it.Follows) {
		if verdicts[other].State != ready.Ready && (slices.Contains(it.DependsOn, other) || !isWritten(other)) {
			return other
		}
	}
	return -1
}

// stillToCome says what an item waits for though its object is ready.
func (it item) stillToCome(live *unstructured.Unstructured) string {
	switch {
	case it.runs() && !apply.HasSucceeded(live):
		return "it has not run to its end"
	case it.hasOldPods(live):
		return "it still has pods of an earlier push; provision --wait or tick replaces them"
	}
	return ""
}
