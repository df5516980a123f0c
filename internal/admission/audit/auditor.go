package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

const (
	// maxTurn bounds a tick that has no deadline of its own.
	maxTurn = time.Minute
	// saveTime is kept back from a tick for storing how far it came.
	saveTime = 3 * time.Second
)

// An Auditor scans the cluster again and again, and writes what it finds to PolicyReports and to the constraints' status.
// It keeps nothing in memory between ticks, so any replica or Lambda instance can take the next turn.
type Auditor struct {
	Kube      *kubeclient.Client
	Module    naming.Module
	Evaluator *admission.Evaluator

	// Interval is the time from the start of one audit to the start of the next.
	Interval  time.Duration
	SkipOwned bool
	PageSize  int
	// Reports turns the PolicyReports on. With it off, those that were written before are removed.
	Reports bool

	// Metrics may be nil.
	Metrics *Metrics
	Now     func() time.Time
}

// Tick starts an audit if one is due, and takes it as far as the time allows. It does nothing while another process is at work.
func (a *Auditor) Tick(ctx context.Context) ([]state.Action, error) {
	turn := maxTurn
	if deadline, ok := ctx.Deadline(); ok {
		turn = min(turn, time.Until(deadline))
	}
	store := progressStore{a.Kube, a.Module}
	stored, claimed, err := a.claim(ctx, store, turn)
	if !claimed {
		return nil, err
	}

	working, cancel := context.WithTimeout(ctx, turn-min(saveTime, turn/4))
	defer cancel()
	actions, err := a.work(working, &stored.progress)

	// The turn ends even if the caller has gone, so that the next need not wait.
	saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTime)
	defer cancel()
	stored.BusyUntil, stored.Deaths = time.Time{}, 0
	a.Metrics.show(stored.Last)
	return actions, errors.Join(err, store.put(saving, &stored))
}

// claim takes the turn by compare-and-swap. That of a process that has died runs out by itself.
func (a *Auditor) claim(ctx context.Context, store progressStore, turn time.Duration) (_ storedProgress, claimed bool, _ error) {
	stored, err := store.get(ctx)
	if err != nil {
		return stored, false, err
	}
	a.Metrics.show(stored.Last)

	now := a.Now()
	due := stored.Round != nil || stored.Last == nil || !now.Before(stored.Last.Started.Add(a.Interval))
	if !due || now.Before(stored.BusyUntil) {
		return stored, false, nil
	}
	if !stored.BusyUntil.IsZero() {
		stored.Deaths++
	}
	stored.BusyUntil = now.Add(turn + saveTime)
	err = store.put(ctx, &stored)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return stored, false, nil
	}
	return stored, err == nil, err
}

// work does not count running out of time as a failure, since the next tick goes on from the last whole page.
func (a *Auditor) work(ctx context.Context, p *progress) (actions []state.Action, err error) {
	if p.Round == nil {
		if p.Round, err = a.begin(ctx); err != nil {
			return nil, fmt.Errorf("begin an audit: %w", err)
		}
	}
	for range p.Deaths {
		p.Round.shrinkPages() // a page of large objects may have used up the memory
	}

	t, err := a.newTurn(ctx, p.Round)
	if err == nil {
		err = t.judgePages(ctx)
	}
	if err == nil {
		err = t.publish(ctx)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return []state.Action{state.NewAction("cluster", fmt.Sprintf("judged %d objects so far", p.Round.Objects), nil)}, nil
	case err != nil:
		return nil, err
	}

	p.Last, p.Round = &p.Round.Summary, nil
	p.Last.Finished = a.Now()
	return p.Last.actions(), nil
}

// begin fixes what the audit will list, and which constraints it will report on.
func (a *Auditor) begin(ctx context.Context) (*round, error) {
	set := a.Evaluator.Policies(ctx)
	r := &round{Summary: Summary{Started: a.Now(), Revision: set.Revision}, PageSize: cmp.Or(a.PageSize, DefaultPageSize)}
	for _, policy := range set.Policies {
		if !policy.Validates() || policy.ActionAt(policies.AtScan) == "" && !isStoredConstraint(policy) {
			continue
		}
		r.countsOf(policy.Name, policy.Constraint)
		if isStoredConstraint(policy) {
			r.Constraints = append(r.Constraints, constraintStatus{Object: *policy.Object})
		}
	}

	if unenforced := set.Notices.Unenforced(); len(unenforced) > 0 {
		r.note(fmt.Sprintf("%s (1 of %d; postern doctor has all)", unenforced[0], len(unenforced)))
	}

	scan := Scan{Kube: a.Kube, Evaluator: a.Evaluator}
	if len(scan.rules(ctx)) == 0 {
		return r, nil // what earlier audits wrote must still go
	}
	resources, unread, err := scan.resources(ctx)
	if err != nil {
		return nil, err
	}
	r.note(unread...)
	r.Resources, r.KeepReports = resources, len(unread) > 0
	return r, nil
}
