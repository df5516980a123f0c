package preview

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/preview/asleep"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/internal/state/record"
)

// A sleepState is the part of a record that says whether the environment should be asleep.
// An older Postern drops it, and then wakes the environment by repairing what looks like drift.
type sleepState struct {
	// Since is zero while the environment is awake.
	Since  time.Time `json:"since,omitzero"`
	WokeAt time.Time `json:"wokeAt,omitzero"`
	// Revision goes up with each change that a pass under way must notice.
	Revision int `json:"revision,omitempty"`

	// Page is where the ingress controller finds the waiting page, if it can. Hosts are those that then lead there.
	Page  netip.AddrPort `json:"page,omitzero"`
	Hosts []string       `json:"hosts,omitempty"`
	// Key makes the link that wakes the environment impossible to guess.
	Key string `json:"key,omitempty"`
}

func (e storedEnv) asleep() bool { return !e.deleted() && !e.Sleep.Since.IsZero() }

func (e storedEnv) lastActive() time.Time { return later(e.PushedAt, e.Sleep.WokeAt) }

// setPage also notes the page's kinds, so that its objects are pruned after the wake.
func (e *storedEnv) setPage(page netip.AddrPort) {
	e.Sleep.Page = page
	e.Sleep.Revision++
	if page.IsValid() {
		e.Types = typesOf(e.Items, slices.Concat(e.Types, []apply.Type{asleep.ServiceType, asleep.SliceType}))
	}
}

// canUsePage is false where the page could not be reached, or could not tell which environment is visited.
func (e storedEnv) canUsePage() bool {
	takesName := func(it item) bool { return it.Name == asleep.PageName }
	return e.Cluster == "" && len(e.Sleep.Hosts) > 0 && !slices.ContainsFunc(e.Items, takesName)
}

// Sleep stops an environment's workloads and keeps its data, until a push or [Manager.Wake].
func (m *Manager) Sleep(ctx context.Context, id string) (Environment, error) {
	rec, err := m.store.find(ctx, id)
	if err != nil {
		return Environment{}, err
	}
	page, _ := m.findPage(ctx) // a tick tries again, and reports the failure
	rec, err = m.store.markAsleep(ctx, rec, page, always)
	if err != nil {
		return Environment{}, err
	}
	if !isLive(rec) {
		return Environment{}, errTornDown(id)
	}
	return m.reconcile(ctx, rec, headStart{})
}

func always(storedEnv) bool { return true }

func errTornDown(id string) error {
	return fault.Conflict.Errorf("environment %s has been torn down; provision it again", id)
}

func (m *Manager) findPage(ctx context.Context) (netip.AddrPort, error) {
	if m.waitingPage == nil {
		return netip.AddrPort{}, nil
	}
	return m.waitingPage(ctx)
}

// markAsleep makes sleep the desired state, if due still says so of the record that is about to be replaced.
func (s *store) markAsleep(ctx context.Context, known envRecord, page netip.AddrPort, due func(storedEnv) bool) (envRecord, error) {
	return s.update(ctx, known, func(rec *envRecord) (err error) {
		env := &rec.Value
		if !isLive(*rec) || env.asleep() || !due(*env) || env.hasRun(commandKey(ctx)) {
			return record.ErrUnchanged
		}
		if env.Sleep.Hosts, err = s.routedHosts(ctx, *env); err != nil {
			return err
		}
		env.Sleep.Since = s.now()
		env.Sleep.Key = cmp.Or(env.Sleep.Key, strings.ToLower(rand.Text()))
		env.Problem = apply.Problem{}
		env.addHistory(ctx, s.now(), ActionSleep, "")
		if env.canUsePage() {
			env.setPage(page)
		} else {
			env.setPage(netip.AddrPort{})
		}
		return nil
	})
}

func (s *store) routedHosts(ctx context.Context, env storedEnv) (hosts []string, err error) {
	ctx, release := withMemory(ctx)
	defer release()
	stored, err := s.loadPlan(ctx, env)
	if err != nil {
		return nil, err
	}
	for index, it := range env.Items {
		if asleep.Diverts(it.GroupKind()) && !it.staysAwake(stored.Manifests[index]) {
			hosts = append(hosts, object.Hosts(stored.Manifests[index])...)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts), nil
}

// sleepIdle marks as asleep the environments whose blueprints say that it is time, and updates them in records.
// The tick's reconcile then stops their workloads.
func (m *Manager) sleepIdle(ctx context.Context, records []envRecord) (actions []state.Action) {
	findPage := sync.OnceValue(func() netip.AddrPort {
		page, err := m.findPage(ctx)
		if err != nil {
			actions = append(actions, state.NewAction("the waiting page", "looked up", err))
		}
		return page
	})
	ctx = caller.With(ctx, caller.Postern) // whoever called the tick did not choose this
	needed := lastNeeded(records)

	for index, rec := range records {
		due := func(env storedEnv) bool {
			now, lastActive := m.store.now(), later(env.lastActive(), needed[rec.Key])
			return !env.dueToExpire(now) && m.planner.blueprints()[env.Blueprint].Sleep.Due(lastActive, now)
		}
		var err error
		switch env := rec.Value; {
		case env.asleep() && env.canUsePage():
			rec, err = m.store.movePage(ctx, rec, findPage())
		case isLive(rec) && !env.asleep() && due(env):
			rec, err = m.store.markAsleep(ctx, rec, findPage(), due)
		}
		if err != nil {
			actions = append(actions, state.NewAction(records[index].Key, "put to sleep", err))
		} else if rec.Exists() {
			records[index] = rec
		}
	}
	return actions
}

// movePage is for an environment that was put to sleep by a process with no waiting page, or whose page has a new address.
func (s *store) movePage(ctx context.Context, known envRecord, page netip.AddrPort) (envRecord, error) {
	return s.update(ctx, known, func(rec *envRecord) error {
		env := &rec.Value
		if !page.IsValid() || env.Sleep.Page == page || !env.asleep() || !env.canUsePage() {
			return record.ErrUnchanged
		}
		env.setPage(page)
		return nil
	})
}
