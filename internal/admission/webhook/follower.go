package webhook

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"time"
)

const (
	// pollInterval only looks at memory. The cluster is asked when the rules change, and else this seldom:
	pollInterval = time.Second
	afterSuccess = 5 * time.Minute
	afterFailure = 10 * time.Second
	syncTimeout  = 2 * time.Second
)

// A Follower holds the registered rules to those that the loaded policies need.
type Follower struct {
	Registration Registration
	// Wanted gives the rules of the policies that are loaded now.
	Wanted func(context.Context) Rules
	// Update lets the follower add rules. Without it, it only reports.
	Update bool
	Log    *slog.Logger
	Now    func() time.Time

	checked, widened Rules
	nextCheck        time.Time

	mu      sync.Mutex
	failure error
}

// Run syncs until ctx ends.
func (f *Follower) Run(ctx context.Context) error {
	for {
		f.Sync(ctx)
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return nil
		}
	}
}

// Sync compares the rules, if they have changed or a comparison is due. Only one may run at a time.
//
// Each set of rules is added once. So an operator's later edit stands, and so
// does an upgrade's, which replicas that are on their way out would otherwise undo.
func (f *Follower) Sync(ctx context.Context) {
	wanted := f.Wanted(ctx)
	if reflect.DeepEqual(wanted, f.checked) && f.Now().Before(f.nextCheck) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	var err error
	if f.Update && !reflect.DeepEqual(wanted, f.widened) {
		if err = f.Registration.Widen(ctx, wanted); err == nil {
			f.widened = wanted
		}
	} else {
		err = f.Registration.Check(ctx, wanted)
	}
	f.checked, f.nextCheck = wanted, f.Now().Add(afterSuccess)
	if err != nil {
		f.nextCheck = f.Now().Add(afterFailure)
	}
	if last := f.Err(); err != nil && (last == nil || last.Error() != err.Error()) {
		f.Log.WarnContext(ctx, "the webhook rules may not cover the policies", "error", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure = err
}

// Err is what the last comparison found.
func (f *Follower) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}

// Behind reports whether some rule is known to be missing.
func (f *Follower) Behind() bool {
	_, missing := errors.AsType[*MissingError](f.Err())
	return missing
}
