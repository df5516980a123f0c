// Package capability is how you extend Postern in Go, where Rego is not enough.
//
// A [Capability] is a named set of declarations. [When] binds a callback to a
// kind of object:
//
//	c := capability.New("teams")
//
//	capability.When[*corev1.Pod](c).IsCreated().InNamespace("shop").
//		Validate(func(ctx context.Context, req *capability.Request[*corev1.Pod]) error {
//			if req.Object.Labels["team"] == "" {
//				return capability.Deny("set the label team")
//			}
//			return nil
//		})
//
// Hand capabilities to app.Main, and your program is a whole Postern. Declaring
// does nothing by itself and cannot fail: a declaration that could never run is
// reported, with its file and line, when the program starts.
//
// Callbacks run concurrently, on any replica, and may be repeated. What they
// must remember belongs in the [Store].
package capability

import (
	"context"
	"fmt"
	"path"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	rbacv1 "k8s.io/api/rbac/v1"

	"postern.dev/postern/internal/operator/binding"
)

// A Capability is a named set of bindings, schedules and what they need.
// Finish declaring before you hand it on.
type Capability binding.Handle

// New makes an empty capability. Its name, a DNS label of at most 50
// characters, scopes its store and its finalizer, so it must not change.
func New(name string) *Capability {
	c := &Capability{}
	c.declared().Name = name
	return c
}

func (c *Capability) declared() *binding.Capability {
	return binding.Open((*binding.Handle)(c))
}

// LimitTo confines every binding to these namespaces, in which *
// matches any text. Cluster-scoped kinds other than Namespace are not affected.
func (c *Capability) LimitTo(namespaces ...string) {
	c.declared().Namespaces = append(c.declared().Namespaces, namespaces...)
}

// An ErrorMode says what becomes of a request when a callback fails or panics.
// A failed mutator's edits are always rolled back.
type ErrorMode string

// The error modes.
const (
	Reject ErrorMode = "reject" // deny the request with status 500; the default
	Audit  ErrorMode = "audit"  // allow it, and record the error in the audit log
	Ignore ErrorMode = "ignore" // allow it
)

// OnError overrides the module's error mode for this capability.
func (c *Capability) OnError(mode ErrorMode) { c.declared().OnError = string(mode) }

// An Order says which reconciles run one at a time, in the order of their events.
type Order string

// The orders.
const (
	ByObject    Order = "kindNsName" // those of one object; the default
	ByNamespace Order = "kindNs"     // those of one kind in one namespace
	ByKind      Order = "kind"       // those of one kind
	Global      Order = "global"     // all that ask for this order, in any capability
)

// OrderBy overrides the module's reconcile order for this capability.
func (c *Capability) OrderBy(order Order) { c.declared().Order = string(order) }

// Defines declares the CustomResourceDefinitions, in YAML or JSON, that are
// installed with the module.
func (c *Capability) Defines(crds []byte) { c.declared().CRDs = append(c.declared().CRDs, crds) }

// Needs declares rights that callbacks use through [Env.Client]. The rights
// for bindings, owned kinds, mirrors and the store are derived, and so is that
// to record Events outside admission.
func (c *Capability) Needs(rules ...rbacv1.PolicyRule) {
	c.declared().Rules = append(c.declared().Rules, rules...)
}

// ReplacesFinalizer takes over from a controller that is gone, such as Pepr with
// "pepr.dev/finalizer". On the objects that a [Binding.Finalize] passes, that
// finalizer is replaced by the capability's own, or released by the callback.
func (c *Capability) ReplacesFinalizer(name string) {
	c.declared().FormerFinalizers = append(c.declared().FormerFinalizers, name)
}

// Exports adds your own metrics to Postern's.
func (c *Capability) Exports(metrics ...prometheus.Collector) {
	c.declared().Metrics = append(c.declared().Metrics, metrics...)
}

// OnReady runs hook once in each process, when the store can be read and before
// any other callback of the capability. Until it succeeds it is tried again,
// and the replica is not ready.
func (c *Capability) OnReady(hook func(context.Context, Env) error) {
	var wrapped binding.Func
	if hook != nil {
		wrapped = func(ctx context.Context) error { return hook(ctx, envOf(ctx)) }
	}
	c.declared().ReadyHooks = append(c.declared().ReadyHooks, wrapped)
}

// callerPosition is the file and line that called the caller.
func callerPosition() string {
	_, file, line, _ := runtime.Caller(2)
	return fmt.Sprintf("%s:%d", path.Base(file), line)
}
