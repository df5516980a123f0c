// Package wake is the page that someone sees while a sleeping environment wakes. There are two ways to it:
// [Visit] answers at the environment's own URL, and [Routes] at the link in its pull request's comment.
//
// Neither asks for a token, so the page tells nothing but how far the environment has come.
//
// It is not part of the Go API that Postern promises to keep.
package wake

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/sync/semaphore"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/preview"
)

// linkPath is the pattern of [preview.Environment.WakePath].
const linkPath = "/wake/{id}/{key}"

// maxVisits bounds the load that visitors put on the apiserver. The page of one more asks again.
const maxVisits = 4

// Visit answers every request that an ingress controller sends in place of a sleeping application, whatever its path.
func Visit(environments *preview.Manager, log *slog.Logger) func(ctx context.Context, host string) functions.Response {
	visits := semaphore.NewWeighted(maxVisits)
	return func(ctx context.Context, host string) functions.Response {
		if !visits.TryAcquire(1) {
			return page{State: waking}.render(http.StatusServiceUnavailable)
		}
		defer visits.Release(1)

		shown := pageOf(environments.WakeByHost(ctx, hostname(host)))
		if shown.cause != nil && ctx.Err() == nil {
			log.WarnContext(ctx, "cannot wake an environment for a visitor", "error", shown.cause)
		}
		// Always 503, so that no program takes the page for the application's answer.
		return shown.render(http.StatusServiceUnavailable)
	}
}

func hostname(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

// Routes serve the link. Only the POST wakes, so that a chat's or a mail filter's look at the link does not.
func Routes(environments *preview.Manager) []functions.Route {
	show := func(context.Context, functions.Request) (functions.Response, error) {
		return page{State: sleeping, ByLink: true}.render(http.StatusOK), nil
	}
	wake := func(ctx context.Context, call functions.Request) (functions.Response, error) {
		woken, err := environments.WakeByKey(ctx, call.Params["id"], call.Params["key"])
		return answerLink(woken, err), nil
	}
	return []functions.Route{{
		Method: http.MethodGet, Path: linkPath, Auth: functions.Open, Handle: show,
		Doc: functions.Doc{Summary: "The page that wakes an environment from a link"},
	}, {
		Method: http.MethodPost, Path: linkPath, Auth: functions.Open, Handle: wake,
		Doc: functions.Doc{
			Summary: "Wake an environment, and lead to it once it is ready", Statuses: []int{http.StatusOK, http.StatusSeeOther},
		},
	}}
}

func answerLink(woken preview.Environment, err error) functions.Response {
	shown := pageOf(woken, err)
	shown.ByLink = true
	switch {
	case shown.State == unknown:
		return shown.render(http.StatusNotFound)
	case err != nil:
		return shown.render(http.StatusServiceUnavailable)
	case woken.Status != preview.Ready:
		return shown.render(http.StatusOK)
	}

	shown.State = awake
	if woken.URL == nil {
		return shown.render(http.StatusOK)
	}
	response := shown.render(http.StatusSeeOther)
	response.Header.Set("Location", *woken.URL)
	return response
}
