package console

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview"
)

// Each row costs a few reads of the cluster, at every refresh.
const environmentsPerPage = 25

type environmentsPage struct {
	Query    preview.Query
	Listed   preview.Page
	Statuses []preview.Status
	Counts   map[preview.Status]int
}

type environmentPage struct {
	preview.Environment
	MayExtend, MaySleep, MayTearDown bool
}

// statusOrder puts first what most needs someone's attention.
var statusOrder = []preview.Status{preview.Failed, preview.Provisioning, preview.Ready, preview.Asleep, preview.Deleting, preview.TornDown}

func (c *console) listEnvironments(ctx context.Context, r *pageRequest) (functions.Response, error) {
	environments, err := c.options.Environments(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	repo := strings.TrimSpace(r.call.Query.Get("repo"))
	query := preview.Query{Repo: repo, Continue: r.call.Query.Get("continue"), Limit: environmentsPerPage}
	query.Status = preview.Status(r.call.Query.Get("status"))
	listed, err := environments.List(ctx, query)
	if err != nil {
		return functions.Response{}, err
	}
	// The order is by id and not by status, so that no row moves under the pointer.
	slices.SortFunc(listed.Items, func(a, b preview.Environment) int { return strings.Compare(a.ID, b.ID) })

	page := environmentsPage{Query: query, Listed: listed, Statuses: statusOrder, Counts: map[preview.Status]int{}}
	for _, item := range listed.Items {
		page.Counts[item.Status]++
	}
	return c.render(r, http.StatusOK, "environments", "Environments", page)
}

func (c *console) showEnvironment(ctx context.Context, r *pageRequest) (functions.Response, error) {
	environments, err := c.options.Environments(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	found, err := environments.Status(ctx, r.call.Params["id"])
	if err != nil {
		return functions.Response{}, err
	}

	found.Objects = slices.Concat(found.Shared, found.Objects)
	slices.SortStableFunc(found.Objects, func(a, b preview.Object) int {
		return slices.Index(statusOrder, a.Status) - slices.Index(statusOrder, b.Status)
	})
	live := found.Status != preview.Deleting && found.Status != preview.TornDown
	mayChange := live && r.caller.May(caller.Developer, found.Repo)
	mayExtend := mayChange && c.options.MayExtend && found.ExpiresAt != nil
	page := environmentPage{Environment: found, MayExtend: mayExtend, MayTearDown: mayChange && c.options.MayTearDown}
	page.MaySleep = mayChange && c.options.MayExtend
	return c.render(r, http.StatusOK, "environment", found.ID, page)
}

// extend adds the chosen time to what is left.
func (c *console) extend(ctx context.Context, r *pageRequest) (functions.Response, error) {
	return c.change(ctx, r, "provision", c.options.MayExtend, func(environments Environments, id string) error {
		more, err := time.ParseDuration(r.form.Get("by"))
		if err != nil || more <= 0 {
			return fault.Invalid.Errorf("%q is not a duration such as 24h.", r.form.Get("by"))
		}
		current, err := environments.Status(ctx, id)
		if err != nil {
			return err
		}
		if current.ExpiresAt != nil {
			more += max(0, current.ExpiresAt.Sub(c.options.Now()).Round(time.Second))
		}
		_, err = environments.Extend(ctx, id, more)
		return err
	})
}

func (c *console) sleep(ctx context.Context, r *pageRequest) (functions.Response, error) {
	return c.change(ctx, r, "provision", c.options.MayExtend, func(environments Environments, id string) error {
		_, err := environments.Sleep(ctx, id)
		return err
	})
}

func (c *console) wake(ctx context.Context, r *pageRequest) (functions.Response, error) {
	return c.change(ctx, r, "provision", c.options.MayExtend, func(environments Environments, id string) error {
		_, err := environments.Wake(ctx, id)
		return err
	})
}

func (c *console) tearDown(ctx context.Context, r *pageRequest) (functions.Response, error) {
	return c.change(ctx, r, "teardown", c.options.MayTearDown, func(environments Environments, id string) error {
		_, err := environments.Teardown(ctx, id)
		return err
	})
}

type edit = func(environments Environments, id string) error

// change edits an environment, if the gateway serves the named function, and leads back to its page.
func (c *console) change(ctx context.Context, r *pageRequest, function string, served bool, act edit) (functions.Response, error) {
	if !served {
		return functions.Response{}, fault.Denied.Errorf("This gateway does not serve %s.", function)
	}
	environments, err := c.options.Environments(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	id := r.call.Params["id"]
	if err := act(environments, id); err != nil {
		return functions.Response{}, err
	}
	return r.redirect("console/environments/" + url.PathEscape(id)), nil
}
