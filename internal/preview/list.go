package preview

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state/record"
)

// The sizes of a page.
const (
	DefaultPageSize = 50
	MaxPageSize     = 500
)

// A Query narrows a listing and pages through it.
type Query struct {
	Repo, Blueprint string
	// Live leaves out what is deleting or torn down.
	Live     bool
	Limit    int
	Continue string
}

// A Page is one part of a listing.
type Page struct {
	Items      []Environment `json:"items"`
	Continue   string        `json:"continue,omitempty" doc:"Pass this as ?continue= for the next page"`
	Unreadable []string      `json:"unreadable,omitempty" doc:"Records that this Postern cannot read, such as a newer one's"`
}

// List gives a page of environments in the order of their ids, each with its status.
func (m *Manager) List(ctx context.Context, query Query) (Page, error) {
	if query.Limit < 0 || query.Limit > MaxPageSize {
		return Page{}, fault.Invalid.Errorf("limit: it must be from 1 to %d", MaxPageSize)
	}
	query.Limit = cmp.Or(query.Limit, DefaultPageSize)
	records, err := m.records.List(ctx, query.ofRecords())
	if err != nil {
		return Page{}, err
	}
	page := Page{Items: make([]Environment, len(records.Records)), Continue: records.Continue}
	for _, unreadable := range records.Unreadable {
		page.Unreadable = append(page.Unreadable, unreadable.Error())
	}
	var group errgroup.Group
	group.SetLimit(parallelEnvironments)
	for index, e := range records.Records {
		group.Go(func() (err error) {
			if page.Items[index], err = m.status(ctx, e); err != nil {
				page.Items[index] = describe(e, m.blind(e, err)) // one cluster that is down must not hide the others
			}
			return ctx.Err()
		})
	}
	return page, group.Wait()
}

// Recorded gives every environment that matches, from the records alone and so
// at the cost of one list. Its Status is Deleting after a teardown, and else empty.
func (m *Manager) Recorded(ctx context.Context, query Query) ([]Environment, error) {
	query.Limit, query.Continue = 0, ""
	records, err := m.records.List(ctx, query.ofRecords())
	var environments []Environment
	for _, e := range records.Records {
		described := describe(e, Observation{})
		if e.Value.deleted() {
			described.Status = Deleting
		}
		environments = append(environments, described)
	}
	return environments, err
}

func (q Query) ofRecords() record.Query {
	where := map[string]string{}
	if q.Repo != "" {
		where["repo"] = foldRepo(q.Repo)
	}
	if q.Blueprint != "" {
		where["blueprint"] = q.Blueprint
	}
	if q.Live {
		where["live"] = "true"
	}
	return record.Query{Where: where, Limit: q.Limit, Continue: q.Continue}
}

// foldRepo follows the forges, which ignore a repository's case.
func foldRepo(repo string) string { return strings.ToLower(repo) }

// usersOf names the environments among entries that stand on a shared object.
func usersOf(entries []entry, cluster, name string) []string {
	var ids []string
	for _, e := range entries {
		if e.Value.Cluster == cluster && slices.Contains(e.Value.Shared, name) {
			ids = append(ids, e.Key)
		}
	}
	return ids
}
