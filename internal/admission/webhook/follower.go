package webhook

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// The wanted rules are in memory, so they are looked at often. The cluster is asked when they change, or a recheck is due.
	pollInterval        = time.Second
	recheckAfterSuccess = 5 * time.Minute
	recheckAfterFailure = 10 * time.Second
	recheckIfInsistent  = 2 * time.Second
	syncTimeout         = 2 * time.Second
)

// A Follower keeps the registered rules in step with the loaded policies.
type Follower struct {
	Registration Registration
	// Wanted gives the rules of the policies that are loaded now.
	Wanted func(context.Context) Rules
	// Update lets the follower add rules. Without it, it only reports.
	Update bool
	// Insistent adds rules again whenever they are gone. It is for policies that an upgrade does not know of.
	Insistent bool
	Log       *slog.Logger
	Now       func() time.Time

	checked, added Rules
	nextCheck      time.Time

	mu      sync.Mutex
	failure error
}

// Run syncs until ctx ends.
func (f *Follower) Run(ctx context.Context) error {
	wait.UntilWithContext(ctx, f.Sync, pollInterval)
	return nil
}

// Sync compares the rules, if they have changed or a comparison is due. Only one may run at a time.
//
// Unless the follower is insistent, each set of rules is added once. So a later edit by an administrator
// or an upgrade stands: replicas that are about to be replaced do not undo it.
func (f *Follower) Sync(ctx context.Context) {
	wanted := f.Wanted(ctx)
	if reflect.DeepEqual(wanted, f.checked) && f.Now().Before(f.nextCheck) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()

	add := f.Update && (f.Insistent || !reflect.DeepEqual(wanted, f.added))
	err := f.Registration.cover(ctx, wanted, add)
	if add && err == nil {
		f.added = wanted
	}
	f.checked = wanted
	switch {
	case f.Insistent:
		f.nextCheck = f.Now().Add(recheckIfInsistent)
	case err != nil:
		f.nextCheck = f.Now().Add(recheckAfterFailure)
	default:
		f.nextCheck = f.Now().Add(recheckAfterSuccess)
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
func (f *Follower) Behind() bool { return f.Missing() != nil }

// Missing names rules that are known to be missing, or is nil.
func (f *Follower) Missing() error {
	if missing, found := errors.AsType[*missingRulesError](f.Err()); found {
		return missing
	}
	return nil
}
