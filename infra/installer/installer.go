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
	// Progress is told what is being waited for.
	Progress func(waitingFor string)
}

// A Report says what was done, in order. It is also given with an error.
type Report struct {
	Objects []ObjectChange `json:"objects"`
	Notes   []string       `json:"notes,omitempty"`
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

// await calls check until it returns nil. When time runs out, its last error is the cause.
func (in Installer) await(ctx context.Context, what string, check func(context.Context) error) error {
	last := check(ctx)
	if last == nil {
		return nil
	}
	in.Progress(what)
	// The check does not get the timeout's context, so that its last error is about the cluster, and not about being cancelled.
	err := wait.PollUntilContextTimeout(ctx, pollInterval, in.Patience, false, func(context.Context) (bool, error) {
		last = check(ctx)
		return last == nil, nil
	})
	if err != nil && ctx.Err() == nil {
		return fault.Unavailable.Wrap(fmt.Errorf("waited %s for %s: %w", in.Patience, what, last))
	}
	return err
}
