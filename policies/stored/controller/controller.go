// Package controller does for policies that are stored in the cluster what their own tools' controllers do:
// it defines their kinds, and writes each object's status. Start at [Controller.Sync].
//
// Every replica does the same work. A status is written by compare-and-swap, and only when it differs.
package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/load"
	"postern.dev/postern/policies/stored"
)

const (
	pollInterval = 500 * time.Millisecond
	// recheckInterval is how soon a right that was granted, or a write that failed, is seen to.
	recheckInterval = 5 * time.Second
	// maxPause is the longest wait before a status that another writer keeps undoing is written again.
	maxPause    = time.Minute
	syncTimeout = 20 * time.Second
)

// A Controller looks after the objects of every tool that is not running itself.
type Controller struct {
	Source *stored.Source
	// Objects gives what the loader made of the cluster's objects.
	Objects func() *load.Objects
	// Define names the sets of definitions to create where they are missing: gatekeeper, kyverno and reports.
	Define []string
	// Watches is set if the policies' inventory is watched, and not only listed.
	Watches bool
	// MissingRules, if set, says which requests the policies cover that the apiserver does not send.
	MissingRules func() error
	Log          *slog.Logger
	Now          func() time.Time

	synced   *load.Objects
	nextSync time.Time
	rights   rights
	written  map[string]write

	mu      sync.Mutex
	failure error
}

// A write is the last status that was written to an object.
type write struct {
	patch string
	at    time.Time
	// pause doubles each time that the same status has to be written, so that two writers that disagree do not keep the apiserver busy.
	pause time.Duration
}

// Run syncs until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	wait.UntilWithContext(ctx, c.Sync, pollInterval)
	return nil
}

// Sync brings definitions and statuses up to date, if the objects have changed or a check is due. Only one may run at a time.
func (c *Controller) Sync(ctx context.Context) {
	objects := c.Objects()
	if objects == c.synced && c.Now().Before(c.nextSync) {
		return
	}
	c.synced, c.nextSync = objects, c.Now().Add(recheckInterval)
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()

	err := errors.Join(c.saveLastGood(ctx, objects), c.defineKinds(ctx, objects.Snapshot), c.reportAll(ctx, objects))
	if last := c.Err(); err != nil && (last == nil || last.Error() != err.Error()) {
		c.Log.WarnContext(ctx, "cannot look after the cluster's policies", "error", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = err
}

// Err is why the last sync failed.
func (c *Controller) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}

func (c *Controller) saveLastGood(ctx context.Context, objects *load.Objects) error {
	standIns := objects.StandIns()
	isUnrecorded := func(version *stored.Object) bool {
		recorded := objects.LastGood[version.Address()]
		return recorded == nil || recorded.Digest != version.Digest
	}
	if len(standIns) == len(objects.LastGood) && !slices.ContainsFunc(standIns, isUnrecorded) {
		return nil
	}
	return c.Source.SaveLastGood(ctx, standIns)
}

func (c *Controller) reportAll(ctx context.Context, objects *load.Objects) (first error) {
	byAddress := map[string][]*policies.Policy{}
	for _, policy := range objects.Set.Policies {
		if policy.ActionAt(policies.AtAdmission) != "" { // the others need no right of admission's, and no webhook rule
			byAddress[policy.File] = append(byAddress[policy.File], policy)
		}
	}
	lastWritten := c.written
	c.written = map[string]write{}
	for _, o := range objects.Objects {
		if o.Tool() == stored.APIServer || objects.Running[o.Tool()] {
			continue
		}
		c.written[o.Address()] = lastWritten[o.Address()]
		r, err := c.inspect(ctx, o, objects, byAddress[o.Address()])
		if err == nil {
			err = c.write(ctx, o, r.patch())
		}
		if err != nil {
			first = cmp.Or(first, fmt.Errorf("report on %s: %w", o.Address(), err))
		}
	}
	return first
}

// inspect also gives a template its kind, since its status says whether it has one.
func (c *Controller) inspect(ctx context.Context, o *stored.Object, objects *load.Objects, made []*policies.Policy) (report, error) {
	r := report{object: o, id: string(c.Source.Module), now: c.Now(), problems: objects.Problems[o.Address()]}
	var err error
	if r.missingRights, err = c.missingRights(ctx, made); err != nil {
		return r, err
	}
	if c.MissingRules != nil && len(made) > 0 {
		r.missingRules = c.MissingRules()
	}
	if o.IsTemplate() {
		r.defined, r.definitionErr = c.defineConstraints(ctx, o, objects)
	}
	return r, nil
}

// write sends a merge patch, which leaves the audit's part of a status alone.
func (c *Controller) write(ctx context.Context, o *stored.Object, patch map[string]any) error {
	if patch == nil || holds(o.Object, patch) {
		return nil
	}
	text, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	attempt := write{patch: string(o.GetUID()) + o.Digest + string(text), at: c.Now(), pause: time.Second}
	if last := c.written[o.Address()]; last.patch == attempt.patch {
		if attempt.at.Sub(last.at) < last.pause {
			return nil
		}
		attempt.pause = min(2*last.pause, maxPause)
	}

	collection := kubeclient.For[*metav1.PartialObjectMetadata](c.Source.Client, o.Resource).In(o.GetNamespace())
	if patch["status"] != nil {
		collection = collection.Sub("status")
	}
	object.EnsureMap(patch, "metadata")["resourceVersion"] = o.GetResourceVersion()
	if text, err = json.Marshal(patch); err != nil {
		return err
	}
	_, err = collection.Patch(ctx, o.GetName(), types.MergePatchType, text)
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err): // the next snapshot has the change
		return nil
	case err == nil:
		c.written[o.Address()] = attempt
	}
	return err
}

// holds reports whether a merge patch would change nothing.
func holds(current, patch map[string]any) bool {
	for key, wanted := range patch {
		if members, isMap := wanted.(map[string]any); isMap {
			if !holds(object.Map(current, key), members) {
				return false
			}
			continue
		}
		has, _ := json.Marshal(current[key]) // both are plain JSON values
		wants, _ := json.Marshal(wanted)
		if !slices.Equal(has, wants) {
			return false
		}
	}
	return true
}
