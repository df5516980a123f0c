// Package capabilitytest runs capabilities with no cluster.
//
// A [Cluster] puts each write through the real admission chain, stores it in
// memory, and runs the callbacks that it sets off until nothing more changes.
// Nothing happens in the background, so a test never waits.
//
// It is no apiserver. It has no schemas, defaults, controllers, garbage
// collection or discovery; an apply is a merge; and what callbacks write through
// their client skips admission. Start at [NewCluster].
package capabilitytest

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
)

// maxChanges ends a test whose callbacks set each other off for ever.
const maxChanges = 1000

// A Cluster is an empty cluster, with a module named "postern" that holds the
// capabilities. Use it from one goroutine.
type Cluster struct {
	// User is who makes the next requests.
	User authenticationv1.UserInfo
	// DryRun makes the next requests dry runs.
	DryRun bool
	// Warnings are those of the last request.
	Warnings []string

	api       *apiserver
	server    *httptest.Server
	client    *kubeclient.Client
	module    *operator.Module
	operator  *operator.Operator
	evaluator *admission.Evaluator
	elapsed   atomic.Int64
}

// NewCluster starts a cluster, which the caller closes, and runs the ready hooks.
// It panics if one fails, or if a capability declares something that a real
// Postern would not start with.
func NewCluster(capabilities ...*capability.Capability) *Cluster {
	c := &Cluster{User: authenticationv1.UserInfo{Username: "tester"}}
	if err := c.start(capabilities); err != nil {
		panic(fmt.Sprintf("capabilitytest: %v", err))
	}
	return c
}

func (c *Cluster) start(capabilities []*capability.Capability) (err error) {
	if c.module, err = operator.Load(operator.Settings{Name: naming.DefaultModule}, capabilities); err != nil {
		return err
	}
	c.api = &apiserver{now: c.Now, objects: map[objectKey]*unstructured.Unstructured{}}
	c.server = httptest.NewServer(c.api)
	if c.client, err = kubeclient.New(kubeclient.Config{Server: c.server.URL}); err != nil {
		return err
	}
	if c.operator, err = operator.New(c.module, operator.Options{Client: c.client, Now: c.Now}); err != nil {
		return err
	}
	options := admission.Options{Capabilities: c.operator.Policies(), Cluster: &inventory.Live{Kube: c.client}, Now: c.Now}
	if c.evaluator, err = admission.New(options); err != nil {
		return err
	}
	ctx := context.Background()
	return errors.Join(c.operator.Start(ctx), c.deliverChanges(ctx))
}

// Close stops the cluster.
func (c *Cluster) Close() {
	c.client.Close()
	c.server.CloseClientConnections() // or a watch that was left open would hold up Close
	c.server.Close()
}

// Client reads and writes objects without admission. Callbacks learn of its
// writes during the next request, or the next [Cluster.Advance].
func (c *Cluster) Client() *kubeclient.Client { return c.client }

// Store is the store of the capability with that name.
func (c *Cluster) Store(name string) capability.Store { return c.operator.Store(name) }

// Now is the cluster's time. It starts at 2030-01-01T00:00:00Z, and only [Cluster.Advance] moves it.
func (c *Cluster) Now() time.Time {
	return time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(c.elapsed.Load()))
}

// Advance moves the clock, and then does what a tick does: it removes expired
// items, reconciles and finalizes every object once more, and fires the
// schedules that are due. It returns the callbacks' errors.
func (c *Cluster) Advance(duration time.Duration) error {
	c.elapsed.Add(int64(duration))
	ctx := context.Background()
	failures := []error{c.deliverChanges(ctx)}
	tasks := []func(context.Context) ([]state.Action, error){c.operator.SweepStore, c.operator.Reconcile, c.operator.FireSchedules}
	for _, task := range tasks {
		actions, err := task(ctx)
		for _, action := range actions {
			failures = append(failures, action.Cause)
		}
		failures = append(failures, err, c.deliverChanges(ctx))
	}
	return errors.Join(failures...)
}

// deliverChanges tells the callbacks of each change, those that they make included.
func (c *Cluster) deliverChanges(ctx context.Context) error {
	reconciler := c.operator.Reconciler()
	var failures []error
	for range maxChanges {
		change, pending := c.api.nextChange()
		if !pending {
			return errors.Join(failures...)
		}
		failures = append(failures, reconciler.Deliver(ctx, change), c.operator.Publish(ctx, change))
	}
	return fmt.Errorf("the callbacks were still making changes after %d of them", maxChanges)
}
