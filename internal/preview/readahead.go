package preview

import (
	"context"
	"slices"

	"postern.dev/postern/internal/fault/retry"
)

// readAhead reads the cluster while a request that changes nothing is committed, since all that is left is to look for drift.
// The function that it returns must be called. It gives what was read, or nothing if the reconcile must read for itself.
//
// A pass must read the cluster after its desired state was set, or it could miss the writes of the pass before it. Here that
// state is the one that planning started from. So the reading is used only if the commit has left both it and the items as they were.
func readAhead(ctx context.Context, pending *pendingPlan) (result func(committed envRecord) liveState) {
	base := pending.base
	if pending.isPush() || base.Value.asleep() {
		return func(envRecord) liveState { return liveState{} }
	}

	ctx, cancel := retry.WithReserve(ctx, replyReserve)
	read := make(chan liveState, 1)
	go func() { read <- pending.target.readCurrent(ctx, base.Value) }()

	return func(committed envRecord) liveState {
		defer cancel()
		sameStatus := func(a, b item) bool { return a.itemStatus == b.itemStatus }
		if sameDesiredState(committed, base) && slices.EqualFunc(committed.Value.Items, base.Value.Items, sameStatus) {
			return <-read
		}
		cancel()
		<-read
		return liveState{}
	}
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
