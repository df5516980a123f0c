// Package installer applies and removes an install, in an order that never locks the cluster.
//
// It is not part of the Go API that Postern promises to keep.
package installer

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
	Deleted apply.Action = "delete"
	Kept    apply.Action = "keep"
)

// An Installer works on one module's install in one cluster.
type Installer struct {
	Client *kubeclient.Client
	Module naming.Module
	// Patience bounds each wait.
	Patience time.Duration
	// Progress is told what is being waited for.
	Progress func(waitingFor string)
}

// A Report says what was done, in order. It is also given with an error.
type Report struct {
	Objects []Change `json:"objects"`
	Notes   []string `json:"notes,omitempty"`
}

// A Change is what became of one object.
type Change struct {
	apply.Ref
	Action apply.Action `json:"action"`
}

func (r *Report) add(ref apply.Ref, action apply.Action) {
	r.Objects = append(r.Objects, Change{Ref: ref, Action: action})
}

// owner goes by the module's label alone, for a namespace may have been made on first use, before there was an install.
func (in Installer) owner() apply.Owner {
	return apply.Owner{Manager: fieldManager, Labels: in.Module.Labels()}
}

func (in Installer) applier() *apply.Applier { return apply.New(in.Client, in.owner()) }

func (in Installer) collection(ctx context.Context, t apply.Type) (kubeclient.Collection[*unstructured.Unstructured], error) {
	resource, err := in.Client.Resolve(ctx, t.GroupVersionKind())
	return kubeclient.For[*unstructured.Unstructured](in.Client, resource), err
}

// await calls check until it returns nil. When patience runs out, its last error is the cause.
func (in Installer) await(ctx context.Context, what string, check func(context.Context) error) error {
	giveUp := time.Now().Add(in.Patience)
	for attempt := 0; ; attempt++ {
		err := check(ctx)
		switch {
		case err == nil:
			return nil
		case time.Now().After(giveUp):
			return fault.Unavailable.Wrap(fmt.Errorf("waited %s for %s: %w", in.Patience, what, err))
		case attempt == 0:
			in.Progress(what)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
