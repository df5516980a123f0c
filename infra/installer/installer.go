// Package installer applies and removes an install, in an order that never locks the cluster.
// Start at [Installer.Install].
//
// It is not part of the Go API that Postern promises to keep.
package installer

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

const (
	fieldManager = "postern-install"
	pollInterval = 250 * time.Millisecond
	// quietTime is how long a wait goes unexplained, at its start and after each reason.
	quietTime = 2 * time.Second
)

// What can become of an object besides the actions of package apply.
const (
	deleted apply.Action = "delete"
	kept    apply.Action = "keep"
)

// An Installer works on one module's install in one cluster.
type Installer struct {
	Client *kubeclient.Client
	Module naming.Module
	// Patience is the longest that each wait may take.
	Patience time.Duration
	// Progress is told what is being waited for, and again with each new reason for the wait.
	Progress func(waitingFor string)
}

// A Report says what was done, in order. It is also given with an error.
type Report struct {
	Objects []ObjectChange `json:"objects"`
	Notes   []string       `json:"notes,omitempty"`
	// Denied is for the caller to fill in, from [Installer.DeniedWorkloads].
	Denied []DeniedWorkload `json:"deniedWorkloads,omitempty"`
}

// An ObjectChange is what became of one object.
type ObjectChange struct {
	apply.Ref
	Action apply.Action `json:"action"`
}

func (r *Report) add(ref apply.Ref, action apply.Action) {
	r.Objects = append(r.Objects, ObjectChange{Ref: ref, Action: action})
}

// owner needs only the module's label, because a namespace may have been made on first use, before there was an install.
func (in Installer) owner() apply.Owner {
	return apply.Owner{Manager: fieldManager, Labels: in.Module.Labels()}
}

func (in Installer) applier() *apply.Applier { return apply.New(in.Client, in.owner()) }

func (in Installer) collection(ctx context.Context, t apply.Type) (kubeclient.Collection[*unstructured.Unstructured], error) {
	resource, err := in.Client.Resolve(ctx, t.GroupVersionKind())
	return kubeclient.For[*unstructured.Unstructured](in.Client, resource), err
}

// explainer tells each reason for a wait once. A pod that cannot start goes round the same few.
func (in Installer) explainer(what string) func(reason error) {
	told, lastTold := map[string]bool{}, time.Now()
	return func(reason error) {
		if text := reason.Error(); !told[text] && time.Since(lastTold) >= quietTime {
			told[text], lastTold = true, time.Now()
			in.Progress(what + ": " + text)
		}
	}
}

// await calls check until it returns nil. When time runs out, its last error is the cause.
func (in Installer) await(ctx context.Context, what string, check func(context.Context) error) error {
	last := check(ctx)
	if last == nil {
		return nil
	}
	in.Progress(what)
	explain := in.explainer(what)
	// The check does not get the timeout's context, so that its last error is about the cluster, and not about being cancelled.
	err := wait.PollUntilContextTimeout(ctx, pollInterval, in.Patience, false, func(context.Context) (bool, error) {
		if last = check(ctx); last != nil && ctx.Err() == nil {
			explain(last)
		}
		return last == nil, nil
	})
	if err != nil && ctx.Err() == nil {
		return fault.Unavailable.Wrap(fmt.Errorf("waited %s for %s: %w", in.Patience, what, last))
	}
	return err
}
