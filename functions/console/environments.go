package console

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview"
)

// Each row costs a few reads of the cluster, at every refresh.
const environmentsPerPage = 25

type environmentsPage struct {
	Repo, Next string
	Later      bool // this is not the first page
	Items      []preview.Environment
	Counts     []count
	Unreadable []string
}

type count struct {
	Status preview.Status
	Number int
}

type environmentPage struct {
	preview.Environment
	MayExtend, MayTearDown bool
}

// urgency puts what needs a person first.
var urgency = []preview.Status{preview.Failed, preview.Provisioning, preview.Ready, preview.Deleting, preview.TornDown}

func (c *console) listEnvironments(ctx context.Context, v *visit) (functions.Response, error) {
	environments, err := c.Environments(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	query := preview.Query{Repo: strings.TrimSpace(v.Query.Get("repo")), Continue: v.Query.Get("continue"), Limit: environmentsPerPage}
	listed, err := environments.List(ctx, query)
	if err != nil {
		return functions.Response{}, err
	}
	// The order is by id and not by status, so that no row moves under the pointer.
	slices.SortFunc(listed.Items, func(a, b preview.Environment) int { return strings.Compare(a.ID, b.ID) })
	page := environmentsPage{Repo: query.Repo, Next: listed.Continue, Later: query.Continue != "", Items: listed.Items, Unreadable: listed.Unreadable}
	numbers := map[preview.Status]int{}
	for _, item := range listed.Items {
		numbers[item.Status]++
	}
	for _, status := range urgency {
		if numbers[status] > 0 {
			page.Counts = append(page.Counts, count{status, numbers[status]})
		}
	}
	return render(c, v, http.StatusOK, "environments", "Environments", page)
}

func (c *console) showEnvironment(ctx context.Context, v *visit) (functions.Response, error) {
	environments, err := c.Environments(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	found, err := environments.Status(ctx, v.Params["id"])
	if err != nil {
		return functions.Response{}, err
	}
	found.Objects = slices.SortedStableFunc(slices.Values(slices.Concat(found.Shared, found.Objects)), func(a, b preview.Object) int {
		return slices.Index(urgency, a.Status) - slices.Index(urgency, b.Status)
	})
	live := found.Status != preview.Deleting && found.Status != preview.TornDown
	page := environmentPage{Environment: found, MayExtend: live && c.MayExtend && found.ExpiresAt != nil, MayTearDown: live && c.MayTearDown}
	return render(c, v, http.StatusOK, "environment", found.ID, page)
}

// extend adds the chosen time to what is left.
func (c *console) extend(ctx context.Context, v *visit) (functions.Response, error) {
	return c.change(ctx, v, "provision", c.MayExtend, func(environments Environments, id string) error {
		more, err := time.ParseDuration(v.form.Get("by"))
		if err != nil || more <= 0 {
			return fault.Invalid.Errorf("%q is not a duration such as 24h.", v.form.Get("by"))
		}
		current, err := environments.Status(ctx, id)
		if err != nil {
			return err
		}
		if current.ExpiresAt != nil {
			more += max(0, current.ExpiresAt.Sub(c.Now()).Round(time.Second))
		}
		_, err = environments.Extend(ctx, id, more)
		return err
	})
}

func (c *console) tearDown(ctx context.Context, v *visit) (functions.Response, error) {
	return c.change(ctx, v, "teardown", c.MayTearDown, func(environments Environments, id string) error {
		_, err := environments.Teardown(ctx, id)
		return err
	})
}

func (c *console) change(ctx context.Context, v *visit, function string, allowed bool, act func(Environments, string) error) (functions.Response, error) {
	if !allowed {
		return functions.Response{}, fault.Denied.Errorf("This gateway does not serve %s.", function)
	}
	environments, err := c.Environments(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	id := v.Params["id"]
	if err := act(environments, id); err != nil {
		return functions.Response{}, err
	}
	c.Log.InfoContext(ctx, "changed from the console", "environment", id, "action", path.Base(v.here))
	return v.redirect("console/environments/" + url.PathEscape(id)), nil
}
