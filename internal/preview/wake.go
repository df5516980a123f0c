package preview

import (
	"context"
	"crypto/subtle"
	"slices"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/preview/asleep"
	"postern.dev/postern/internal/state/record"
)

// Wake starts an environment's workloads again. For one that is awake, it puts off the next sleep.
func (m *Manager) Wake(ctx context.Context, id string) (Environment, error) {
	rec, err := m.store.find(ctx, id)
	if err != nil {
		return Environment{}, err
	}
	return m.wake(ctx, rec, always)
}

// WakeByHost is for a visit to an environment's own URL. The waiting page repeats it until the application answers.
func (m *Manager) WakeByHost(ctx context.Context, host string) (Environment, error) {
	live, err := m.store.list(ctx, Query{Live: true})
	if err != nil {
		return Environment{}, err
	}
	visited := slices.DeleteFunc(live.Records, func(rec envRecord) bool { return !asleep.Serves(rec.Value.Sleep.Hosts, host) })
	if len(visited) == 0 {
		return Environment{}, fault.NotFound.Errorf("no environment sleeps at this host")
	}
	// As in an ingress controller, a wildcard counts only if no route has the host itself.
	byWildcard := func(rec envRecord) bool { return !slices.Contains(rec.Value.Sleep.Hosts, host) }
	if exact := slices.DeleteFunc(slices.Clone(visited), byWildcard); len(exact) > 0 {
		visited = exact
	}
	// Where several claim a host, it is one that sleeps whose route has led here.
	sleeper := slices.IndexFunc(visited, func(rec envRecord) bool { return rec.Value.asleep() })
	return m.wakeForVisitor(ctx, visited[max(sleeper, 0)])
}

// WakeByKey is for the link that [Environment.WakePath] gives. A wrong key looks like an environment that does not exist.
func (m *Manager) WakeByKey(ctx context.Context, id, key string) (Environment, error) {
	rec, err := m.store.get(ctx, id)
	if err != nil {
		return Environment{}, err
	}
	if !isLive(rec) || key == "" || subtle.ConstantTimeCompare([]byte(key), []byte(rec.Value.Sleep.Key)) == 0 {
		return Environment{}, fault.NotFound.Errorf("no environment has this link")
	}
	return m.wakeForVisitor(ctx, rec)
}

// wakeForVisitor does not put off the next sleep, so a page that is left open writes nothing once the work is done.
func (m *Manager) wakeForVisitor(ctx context.Context, rec envRecord) (Environment, error) {
	return m.wake(caller.With(ctx, "a visitor"), rec, storedEnv.asleep)
}

func (m *Manager) wake(ctx context.Context, known envRecord, due func(storedEnv) bool) (Environment, error) {
	rec, err := m.store.markAwake(ctx, known, due)
	if err != nil {
		return Environment{}, err
	}
	if !isLive(rec) {
		return Environment{}, errTornDown(known.Key)
	}
	_ = m.wakeLinked(ctx, rec.Value) // a tick tries again, and reports the failure
	return m.reconcile(ctx, rec, headStart{})
}

func (s *store) markAwake(ctx context.Context, known envRecord, due func(storedEnv) bool) (envRecord, error) {
	return s.update(ctx, known, func(rec *envRecord) error {
		if !isLive(*rec) || !due(rec.Value) || rec.Value.hasRun(commandKey(ctx)) {
			return record.ErrUnchanged
		}
		rec.Value.wake(s.now())
		rec.Value.Sleep.WokeAt = s.now()
		rec.Value.addHistory(ctx, s.now(), ActionWake, "")
		return nil
	})
}

// wakeFor wakes an environment for any provision. One that is a push has its own entry in the history.
func (e *storedEnv) wakeFor(ctx context.Context, pending *pendingPlan, now time.Time) {
	if e.asleep() && e.Plan.Holds(pending.encoded) {
		e.addHistory(ctx, now, ActionWake, "")
	}
	e.wake(now)
}

// wake is all that waking takes: the sleeping forms differ from the plan, so an ordinary reconcile replaces them.
func (e *storedEnv) wake(now time.Time) {
	if !e.asleep() {
		return
	}
	e.Sleep.Since, e.Sleep.WokeAt = time.Time{}, now
	e.Sleep.Revision++
	e.Problem = apply.Problem{}
}

// holdRoutes takes out of a round the routes that still lead to the waiting page, for as long as the application is starting.
func (p *pass) holdRoutes(ctx context.Context, round []int, tried map[int]bool) ([]int, error) {
	diverted := func(index int) bool {
		it := p.items[index]
		return asleep.Diverts(it.GroupKind()) && asleep.Marked(p.live.objects[it.Key()])
	}
	if !slices.ContainsFunc(round, diverted) {
		return round, nil
	}

	others := slices.DeleteFunc(slices.Clone(round), diverted)
	if len(others) == 0 {
		starting, err := p.isStarting(ctx)
		if err != nil || !starting {
			return round, err
		}
	}
	for _, index := range round {
		tried[index] = !diverted(index)
	}
	return others, nil
}

// isStarting reports whether any object that has been applied is on its way to being ready. One that has failed is not.
func (p *pass) isStarting(ctx context.Context) (bool, error) {
	var subjects []inspect.Subject
	for _, it := range p.items {
		if object := p.live.applied(it); object != nil {
			justApplied := slices.Contains(p.live.justApplied, object)
			subjects = append(subjects, inspect.Subject{Live: object, AppliedAt: it.AppliedAt, JustWritten: justApplied})
		}
	}
	return p.anyStarting(ctx, subjects)
}

func (p *pass) anyStarting(ctx context.Context, subjects []inspect.Subject) (bool, error) {
	verdicts, err := p.inspector().Judge(ctx, subjects...)
	return slices.ContainsFunc(verdicts, func(verdict ready.Verdict) bool { return verdict.State == ready.Provisioning }), err
}
