// Package events is the function that lets pull requests drive environments.
//
// A webhook only raises the generation of a pull request's record. A reconcile then reads the
// pull request from the forge, makes its previews match, and reports back. Deliveries, the sweep
// and retries all lead to that same reconcile, so a delivery may be lost, repeated or late.
// Start reading at receive, then reconcile.go, command.go for comments, and tick.go for the work that no webhook starts.
//
// It is not part of the Go API that Postern promises to keep.
package events

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/forge"
)

const (
	// A forge waits ten seconds for the answer, and a cold start takes some of them.
	replyTime = 6 * time.Second
	// maxBody is far more than any pull request's event, and still little to hold for a caller who is not yet verified.
	maxBody = 8 << 20
)

// A Receipt is the answer to a delivery, which a forge shows in its webhook's log.
type Receipt struct {
	PullRequests []int  `json:"pullRequests,omitempty" doc:"Those that will be read again"`
	Ignored      string `json:"ignored,omitempty" doc:"Why the delivery changes nothing"`
}

// New makes the function.
func New(driver *Driver) functions.Function {
	return functions.Function{Name: "events", Routes: []functions.Route{{
		Method: http.MethodPost, Path: "/v1/events/{forge}", Auth: functions.Open, Handle: driver.receive, MaxBody: maxBody, Timeout: replyTime,
		Doc: functions.Doc{
			Summary:  "Take a webhook from GitHub or GitLab, which that forge's secret must sign",
			Response: reflect.TypeFor[Receipt](), Statuses: []int{http.StatusOK, http.StatusAccepted},
		},
	}}}
}

func (d *Driver) receive(ctx context.Context, request functions.Request) (functions.Response, error) {
	name := request.Params["forge"]
	delivery, err := d.verify(ctx, name, request)
	if err != nil {
		return functions.Response{}, err
	}
	if delivery.Ignored != "" {
		return ignore(delivery.Ignored)
	}
	repo := d.repos()[keyOf(name, delivery.Repo)]
	if repo == nil {
		return ignore("no blueprint is for this repo on this forge")
	}
	numbers, err := d.affectedPulls(ctx, repo, delivery)
	if err != nil {
		return functions.Response{}, err
	}
	if len(numbers) == 0 {
		return ignore("no preview waits for this check on this commit")
	}

	// Every change is stored before any work begins, since the work may use up the call's time.
	for _, number := range numbers {
		if err := d.markChanged(ctx, repo, number); err != nil {
			return functions.Response{}, err
		}
	}
	for _, number := range numbers {
		d.startReconcile(ctx, repo, number)
	}
	return functions.JSON(http.StatusAccepted, Receipt{PullRequests: numbers})
}

func (d *Driver) verify(ctx context.Context, name string, request functions.Request) (forge.Delivery, error) {
	client := d.options.Forges[name]
	if client == nil {
		return forge.Delivery{}, fault.NotFound.Errorf("no forge of that name is configured")
	}
	delivery, err := client.Receive(ctx, request.Header, request.Body)
	if fault.KindOf(err) == fault.Unavailable { // the caller is not verified, so the cause goes to the log alone
		d.options.Log.ErrorContext(ctx, "cannot read a forge's webhook secret", "forge", name, "error", err)
		err = fault.Unavailable.Errorf("the gateway cannot read this forge's secret; its log says why")
	}
	return delivery, err
}

// ignore answers 200, since GitLab turns off a webhook that keeps failing.
func ignore(why string) (functions.Response, error) {
	return functions.JSON(http.StatusOK, Receipt{Ignored: why})
}

// affectedPulls finds the pull requests that a delivery is about. A check's delivery names only a commit.
func (d *Driver) affectedPulls(ctx context.Context, repo *repo, delivery forge.Delivery) ([]int, error) {
	if delivery.Number > 0 {
		return []int{delivery.Number}, nil
	}
	if !slices.ContainsFunc(delivery.Checks, repo.waitsFor) {
		return nil, nil
	}
	page, err := d.listRecords(ctx, repo)
	var numbers []int
	for _, stored := range page.Records {
		// A reconcile that is under way may have read the check, and not yet stored the commit.
		r := stored.Value
		if r.Pull.Commit == delivery.Commit || r.Generation != r.ObservedGeneration {
			numbers = append(numbers, r.Number)
		}
	}
	return numbers, err
}
