package preview

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/internal/state/record"
)

const (
	defaultPageSize = 50
	maxPageSize     = 500
	// parallelEnvironments bounds the load that a listing or a tick puts on the apiserver.
	parallelEnvironments = 4
)

// A Query narrows a listing and pages through it.
type Query struct {
	Repo, Blueprint string
	// Live leaves out what is deleting or torn down.
	Live bool
	// Status keeps only those that have it. It is not stored, so a page may be short without being the last.
	Status   Status
	Limit    int
	Continue string
}

// A Page is one part of a listing.
type Page struct {
	Items      []Environment `json:"items"`
	Continue   string        `json:"continue,omitempty" doc:"Pass this as ?continue= for the next page"`
	Unreadable []string      `json:"unreadable,omitempty" doc:"Records that this Postern cannot read, such as a newer one's"`
}

// List gives a page of environments in the order of their ids, each with its status. It leaves out those that the
// caller does not reach.
func (m *Manager) List(ctx context.Context, query Query) (Page, error) {
	if query.Limit < 0 || query.Limit > maxPageSize {
		return Page{}, fault.Invalid.Errorf("limit: it must be from 1 to %d", maxPageSize)
	}
	if query.Status != "" && !slices.Contains(statuses, query.Status) {
		return Page{}, fault.Invalid.Errorf("status: %.40q is not one of %v", query.Status, statuses)
	}
	query.Limit = cmp.Or(query.Limit, defaultPageSize)
	for {
		page, err := m.listPage(ctx, query)
		page.Items = slices.DeleteFunc(page.Items, func(e Environment) bool { return query.Status != "" && e.Status != query.Status })
		if err != nil || page.Continue == "" || len(page.Items)+len(page.Unreadable) > 0 {
			return page, err
		}
		query.Continue = page.Continue
	}
}

func (m *Manager) listPage(ctx context.Context, query Query) (Page, error) {
	listed, err := m.store.listReached(ctx, query)
	if err != nil {
		return Page{}, err
	}

	page := Page{Items: make([]Environment, len(listed.Records)), Continue: listed.Continue}
	for _, unreadable := range listed.Unreadable {
		page.Unreadable = append(page.Unreadable, unreadable.Error())
	}
	var group errgroup.Group
	group.SetLimit(parallelEnvironments)
	for index, rec := range listed.Records {
		group.Go(func() (err error) {
			if page.Items[index], err = m.reporter.status(ctx, rec); err != nil {
				// One cluster that is down must not hide the others.
				page.Items[index] = describe(rec, m.reporter.assessor.unreadable(rec.Value, err))
			}
			return ctx.Err()
		})
	}
	return page, group.Wait()
}

// listReached pages by id for all but an admin, since the apiserver's token spells out the id of a record that may be another's.
func (s *store) listReached(ctx context.Context, query Query) (record.Page[storedEnv], error) {
	if caller.IsAdmin(ctx) {
		return s.list(ctx, query)
	}
	var page record.Page[storedEnv]
	if query.Continue != "" && len(validation.IsDNS1123Label(query.Continue)) > 0 { // an admin's token, say, which would skip some
		return page, record.ErrBadToken
	}
	for rec, err := range s.records.After(ctx, query.Continue, query.where()) {
		switch {
		case err != nil:
			return page, err
		case !caller.Reaches(ctx, rec.Value.Repo):
		case len(page.Records) == query.Limit:
			page.Continue = page.Records[query.Limit-1].Key
			return page, nil
		default:
			page.Records = append(page.Records, rec)
		}
	}
	return page, nil
}

// Recorded gives every environment that matches, from the records alone and so at the cost of one list.
// Each one's Status is Deleting after a teardown, and otherwise empty.
func (m *Manager) Recorded(ctx context.Context, query Query) (environments []Environment, err error) {
	query.Limit, query.Continue = 0, ""
	listed, err := m.store.list(ctx, query)
	for _, rec := range listed.Records {
		var observation Observation
		if rec.Value.deleted() {
			observation.Status = Deleting
		}
		environments = append(environments, describe(rec, observation))
	}
	return environments, err
}

// Stacks lists the shared definitions and singletons, with how many environments use each.
func (m *Manager) Stacks(ctx context.Context) ([]stack.Summary, error) {
	summaries, err := m.stacks.List(ctx)
	if err != nil {
		return nil, err
	}
	live, err := m.store.list(ctx, Query{Live: true})
	for index, summary := range summaries {
		summaries[index].Environments = len(usersOf(live.Records, summary.Cluster, summary.Name))
	}
	return summaries, err
}

// RemoveShared removes a definition or a singleton that nothing uses, and reports whether it has gone yet.
func (m *Manager) RemoveShared(ctx context.Context, cluster, name string) (gone bool, err error) {
	return m.stacks.Remove(ctx, cluster, name, func(ctx context.Context) ([]string, error) {
		live, err := m.store.list(ctx, Query{Live: true})
		if err == nil && len(live.Unreadable) > 0 {
			err = live.Unreadable[0] // it may be a user
		}
		return usersOf(live.Records, cluster, name), err
	})
}

// usersOf gives the ids of the environments that use a shared object.
func usersOf(records []envRecord, cluster, name string) (ids []string) {
	for _, rec := range records {
		if rec.Value.Cluster == cluster && slices.Contains(rec.Value.Shared, name) {
			ids = append(ids, rec.Key)
		}
	}
	return ids
}
