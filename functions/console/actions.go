package console

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview"
)

// A questionPage asks before an action. It is a page of its own, so nothing lies behind it and no update changes it.
type questionPage struct {
	environmentPage
	Action preview.Action
	// Key makes the action run once, however often the form is sent.
	Key     string
	Problem string

	Extensions []extension
}

// An extension is a choice of when to expire.
type extension struct {
	Label string
	Until time.Time
}

// ask makes the handler that asks before an action.
func (c *console) ask(action preview.Action) pageHandler {
	return func(ctx context.Context, r *pageRequest) (functions.Response, error) {
		return c.showQuestion(ctx, r, action, nil)
	}
}

// showQuestion also shows why the last answer failed, if it did.
func (c *console) showQuestion(ctx context.Context, r *pageRequest, action preview.Action, failure error) (functions.Response, error) {
	if err := c.checkServed(action); err != nil {
		return functions.Response{}, err
	}
	environments, environment, err := c.openEnvironment(ctx, r)
	if err != nil {
		return functions.Response{}, err
	}
	if environment.Status == preview.Deleting || environment.Status == preview.TornDown {
		return functions.Response{}, fault.Conflict.Errorf("%s has been torn down.", environment.ID)
	}

	page := questionPage{environmentPage: environment, Action: action, Key: rand.Text()}
	if action == preview.ActionExtend && page.ExpiresAt != nil {
		longest, err := environments.MaxTTL(page.Environment)
		if err != nil {
			return functions.Response{}, err
		}
		page.Extensions = extensions(*page.ExpiresAt, c.options.Now(), longest)
	}
	status := http.StatusOK
	if failure != nil {
		caller.Because(ctx, failure)
		status, page.Problem = functions.StatusOf(fault.KindOf(failure)), failure.Error()
	}
	return c.render(r, status, "question", page.ID, page)
}

// extensions add to the time that is left, up to the longest that the blueprint allows from now.
func extensions(expiry, now time.Time, longest time.Duration) (choices []extension) {
	if expiry.Before(now) {
		expiry = now
	}
	// The limit is cut to a minute, since the replica that gets the form may have a slower clock.
	limit := now.Add(longest - time.Second).Truncate(time.Minute)
	for _, choice := range []extension{
		{"4 more hours", expiry.Add(4 * time.Hour)}, {"1 more day", expiry.Add(24 * time.Hour)}, {"3 more days", expiry.Add(72 * time.Hour)},
	} {
		switch {
		case !choice.Until.After(limit):
			choices = append(choices, choice)
		case limit.After(expiry):
			return append(choices, extension{"As long as its blueprint allows", limit})
		}
	}
	return choices
}

// act makes the handler that carries an action out, and leads back to the environment's page.
func (c *console) act(action preview.Action) pageHandler {
	return func(ctx context.Context, r *pageRequest) (functions.Response, error) {
		if err := c.checkServed(action); err != nil {
			return functions.Response{}, err
		}
		err := c.run(ctx, r, action)
		switch {
		case err == nil:
			return r.redirect(r.environmentPath() + "?" + url.Values{"done": {string(action)}}.Encode()), nil
		case action == preview.ActionSleep, action == preview.ActionWake:
			return functions.Response{}, err
		}
		return c.showQuestion(ctx, r, action, err)
	}
}

func (c *console) run(ctx context.Context, r *pageRequest, action preview.Action) error {
	environments, err := c.options.Environments(ctx)
	if err != nil {
		return err
	}
	id := r.call.Params["id"]
	if action == preview.ActionTeardown {
		_, err = environments.Teardown(ctx, id)
		return err
	}

	command := preview.Command{Action: action}
	if key := r.form.Get("key"); key != "" {
		command.Key = fmt.Sprintf("%s:%.32s", action, key)
	}
	if action == preview.ActionExtend {
		until, err := c.chosenExpiry(ctx, environments, r)
		if err != nil {
			return err
		}
		command.TTL = until.Sub(c.options.Now()).String()
	}
	_, err = environments.Run(ctx, id, command)
	return err
}

// chosenExpiry reads a time from the form, or else a duration to add.
func (c *console) chosenExpiry(ctx context.Context, environments Environments, r *pageRequest) (time.Time, error) {
	now := c.options.Now()
	if until, err := time.Parse(time.RFC3339, r.form.Get("until")); err == nil && until.After(now) {
		return until, nil
	}
	more, err := time.ParseDuration(r.form.Get("by"))
	if err != nil || more <= 0 {
		return time.Time{}, fault.Invalid.Errorf("Choose a time that has not passed.")
	}
	current, err := environments.Status(ctx, r.call.Params["id"])
	if current.ExpiresAt != nil && current.ExpiresAt.After(now) {
		return current.ExpiresAt.Add(more), err
	}
	return now.Add(more), err
}

func (c *console) checkServed(action preview.Action) error {
	switch {
	case action == preview.ActionTeardown && !c.options.MayTearDown:
		return fault.Denied.Errorf("This gateway does not serve teardown.")
	case action != preview.ActionTeardown && !c.options.MayProvision:
		return fault.Denied.Errorf("This gateway does not serve provision.")
	}
	return nil
}
