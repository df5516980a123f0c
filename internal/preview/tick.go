package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
)

const (
	// Retention is how long the record of an environment outlasts its teardown.
	Retention = 7 * 24 * time.Hour
	// parallelEnvironments bounds a tick's and a listing's load on the apiserver.
	parallelEnvironments = 4
)

// A Report hears of each thing that a tick does, or fails to do.
type Report func(subject, action string, err error)

// Tick expires environments, goes on with unfinished ones, repairs drift, and
// removes what Postern made but no record wants. Its error is what kept it from looking.
func (m *Manager) Tick(ctx context.Context, report Report) error {
	var mu sync.Mutex
	t := &tick{Manager: m, namespaces: map[string]map[string]*corev1.Namespace{}, report: func(subject, action string, err error) {
		mu.Lock()
		defer mu.Unlock()
		report(subject, action, err)
	}}
	// Namespaces before records: a record is written before its namespace, so
	// each namespace seen here has its record in the list, if it has one at all.
	var failures []error
	for _, cluster := range append([]string{""}, m.options.Clusters...) {
		failures = append(failures, t.listNamespaces(ctx, cluster))
	}
	page, err := m.records.List(ctx, record.Query{})
	if err != nil {
		return err
	}
	for _, unreadable := range page.Unreadable {
		t.report(unreadable.Key, "skipped", unreadable)
	}
	failures = append(failures, t.sweep(ctx, page), t.options.Stacks.Tick(ctx, t.report), t.tendAll(ctx, page.Records))
	return errors.Join(failures...)
}

type tick struct {
	*Manager
	report Report
	// namespaces holds the module's environment namespaces by name, for each cluster that answered.
	namespaces map[string]map[string]*corev1.Namespace
}

func (t *tick) listNamespaces(ctx context.Context, cluster string) error {
	client, err := t.options.Cluster(ctx, cluster)
	var namespaces []*corev1.Namespace
	if err == nil {
		namespaces, err = site{client: client}.namespaces().Collect(ctx, kubeclient.ListOptions{LabelSelector: t.options.Module.Selector() + "," + Label})
	}
	if err != nil {
		return fmt.Errorf("list the namespaces of %s: %w", clusterName(cluster), err)
	}
	t.namespaces[cluster] = make(map[string]*corev1.Namespace, len(namespaces))
	for _, namespace := range namespaces {
		t.namespaces[cluster][namespace.Name] = namespace
	}
	return nil
}

func clusterName(cluster string) string {
	if cluster == "" {
		return "the cluster"
	}
	return "cluster " + cluster
}

// tendAll takes known work first, and the rest in a new order each time, so
// that every environment gets its turn even if no tick has time for all.
func (t *tick) tendAll(ctx context.Context, entries []entry) error {
	rand.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	now := t.now()
	patience := func(e entry) int {
		if e.Value.dueAt(now) || e.Value.deleted() || !e.Value.settled() {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(patience(a), patience(b)) })

	starting, cancel := sparing(ctx)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(parallelEnvironments)
	for done, e := range entries {
		if starting.Err() != nil {
			t.report("environments", fmt.Sprintf("left %d for the next tick", len(entries)-done), nil)
			break
		}
		group.Go(func() error {
			if action, err := t.tend(ctx, e); action != "" || err != nil {
				t.report(e.Key, cmp.Or(action, "checked"), err)
			}
			return nil
		})
	}
	return group.Wait()
}

// tend does what one environment needs, and names it.
func (t *tick) tend(ctx context.Context, e entry) (action string, err error) {
	if e.Value.dueAt(t.now()) {
		if e, err = t.condemn(ctx, e, true); err != nil || !e.Exists() {
			return "expired", err
		}
		if e.Value.deleted() {
			_, err := t.resume(ctx, e)
			return "expired", err
		}
	}
	atRest, err := t.isAtRest(ctx, e)
	switch {
	case err != nil:
		return "", err
	case atRest && e.Value.deleted() && t.now().Sub(e.Value.DeletedAt) >= Retention:
		if err := t.records.Delete(ctx, e); !errors.Is(err, record.ErrStale) {
			return "forgotten", err
		}
		return "", nil
	case atRest:
		return "", nil
	}
	wrote, err := t.resume(ctx, e)
	switch {
	case !wrote:
		return "", err
	case e.Value.deleted():
		return "torn down", err
	case e.Value.settled():
		return "repaired", err
	}
	return "resumed", err
}

// resume runs a pass. A refusal is the environment's state, which status
// reports, so only what went wrong in other ways is tick's error.
func (t *tick) resume(ctx context.Context, e entry) (wrote bool, err error) {
	p, err := t.converge(ctx, e, nil)
	if problem := p.entry.Value.Problem; err == nil && problem.Message != "" && !problem.Refused {
		err = errors.New(problem.Message)
	}
	return p.wrote, err
}

// isAtRest reports, from metadata alone, whether a pass would find nothing to do.
func (t *tick) isAtRest(ctx context.Context, e entry) (bool, error) {
	r := e.Value
	at, err := t.site(ctx, e.Key, r.Cluster)
	namespaces, listed := t.namespaces[r.Cluster]
	if err != nil || !listed {
		return false, err
	}
	survey, wanted := r.survey(), r.Items
	switch tenure := t.tenureOf(namespaces[r.Namespace], e); {
	case r.deleted() && (tenure == absent || tenure == foreign):
		wanted = nil // only objects at cluster scope can be left, and with no such kinds the survey makes no call
	case !r.deleted() && tenure == current && r.settled() && len(r.Shared) == 0 && isMarked(namespaces[r.Namespace], r):
		survey.Namespace = r.Namespace
	default:
		return false, nil
	}
	live, observeErr := at.applier.Observe(ctx, survey)
	copies, copyErr := t.copiesOf(ctx, at.owner, wanted)
	intact := observeErr == nil && copyErr == nil // a pass will meet the same error, and record it
	for index, it := range wanted {
		intact = intact && at.owner.Intact(live[it.Key()], cmp.Or(copies[index].Hash, it.Hash), it.Seal)
	}
	return intact && len(straysOf(live, at.owner, wanted)) == 0, nil
}
