// Package events is the function that lets pull requests drive environments.
//
// A webhook only stores a wish to look at a pull request. A visit then reads
// that pull request from the forge, makes its previews match, and reports back.
// Deliveries, the sweep and retries all lead to the same visit, so none of them
// has to arrive, or arrive once, or in order.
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

// Path is the function's route.
const Path = "/v1/events/{forge}"

const (
	// A forge waits ten seconds, and a cold start takes some of them.
	replyTime = 6 * time.Second
	// Far more than any pull request's event, yet little for a stranger to make Postern hold.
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
		Method: http.MethodPost, Path: Path, Auth: functions.Open, Handle: driver.receive, MaxBody: maxBody, Timeout: replyTime,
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
	repo := d.repos[keyOf(name, delivery.Repo)]
	if repo == nil {
		return ignore("no blueprint is for this repo on this forge")
	}
	numbers, err := d.concerned(ctx, repo, delivery)
	if err != nil {
		return functions.Response{}, err
	}
	if len(numbers) == 0 {
		return ignore("no preview waits for this check on this commit")
	}
	keys := make([]string, len(numbers))
	for i, number := range numbers {
		if keys[i], err = d.hint(ctx, repo, number); err != nil {
			return functions.Response{}, err
		}
	}
	for _, key := range keys {
		d.start(ctx, key)
	}
	return functions.JSON(http.StatusAccepted, Receipt{PullRequests: numbers})
}

func (d *Driver) verify(ctx context.Context, name string, request functions.Request) (forge.Delivery, error) {
	client := d.options.Forges[name]
	if client == nil {
		return forge.Delivery{}, fault.NotFound.Errorf("no forge of that name is configured")
	}
	delivery, err := client.Receive(ctx, request.Header, request.Body)
	if fault.KindOf(err) == fault.Unavailable { // the caller is still a stranger, so the cause goes to the log alone
		d.options.Log.ErrorContext(ctx, "cannot read a forge's webhook secret", "forge", name, "error", err)
		err = fault.Unavailable.Errorf("the gateway cannot read this forge's secret; its log says why")
	}
	return delivery, err
}

// ignore succeeds, since GitLab turns off a webhook that keeps failing.
func ignore(why string) (functions.Response, error) {
	return functions.JSON(http.StatusOK, Receipt{Ignored: why})
}

// concerned finds the pull requests that a delivery is about.
func (d *Driver) concerned(ctx context.Context, repo *repo, delivery forge.Delivery) ([]int, error) {
	if delivery.Number > 0 {
		return []int{delivery.Number}, nil
	}
	if !slices.ContainsFunc(delivery.Checks, repo.waitsFor) {
		return nil, nil
	}
	page, err := d.wishesOf(ctx, repo)
	var numbers []int
	for _, record := range page.Records {
		// A visit that is under way may have read the check, and not yet stored the commit.
		if w := record.Value; w.Pull.Commit == delivery.Commit || w.Hints != w.Heeded {
			numbers = append(numbers, w.Number)
		}
	}
	return numbers, err
}
