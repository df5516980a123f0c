package preview

import (
	"context"
	"slices"
	"sync"

	"postern.dev/postern/internal/fault/retry"
)

// An earlyRead reads the cluster while a request that changes nothing is checked and committed, since all that is left
// after those is to look for drift.
type earlyRead struct {
	base    envRecord
	cancel  context.CancelFunc
	reading sync.WaitGroup
	live    liveState
}

// readAhead starts to read if the plan is the stored one. The caller must stop it.
func readAhead(ctx context.Context, pending *pendingPlan) *earlyRead {
	ctx, cancel := retry.WithReserve(ctx, replyReserve)
	read := &earlyRead{base: pending.base, cancel: cancel}
	if !pending.isPush() && !pending.request.sent.DryRun && !pending.base.Value.asleep() {
		read.reading.Go(func() { read.live = pending.target.readCurrent(ctx, read.base.Value) })
	}
	return read
}

// resultFor gives what was read, or nothing if the reconcile of a committed record must read for itself.
//
// A pass must read the cluster after its desired state was set, or it could miss the writes of the pass before it. This
// reading came after the state that planning started from. So it counts only if both that and the items are as they were.
func (r *earlyRead) resultFor(committed envRecord) liveState {
	sameStatus := func(a, b item) bool { return a.itemStatus == b.itemStatus }
	if !sameDesiredState(committed, r.base) || !slices.EqualFunc(committed.Value.Items, r.base.Value.Items, sameStatus) {
		return liveState{}
	}
	r.reading.Wait()
	return r.live
}

func (r *earlyRead) stop() {
	r.cancel()
	r.reading.Wait()
}

// readCurrent gives an environment's namespace and objects. After any trouble it gives nothing, for the reconcile to deal with.
func (t target) readCurrent(ctx context.Context, env storedEnv) liveState {
	namespace, err := t.getNamespace(ctx, env.Namespace)
	if err != nil || t.ownership(namespace, env) != current {
		return liveState{}
	}
	query := env.everyKind(env.Namespace)
	query.Whole = needsWholeObject
	objects, err := t.applier.Observe(ctx, query)
	if err != nil {
		return liveState{}
	}
	return liveState{namespace: namespace, objects: objects}
}
