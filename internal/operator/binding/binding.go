// Package binding holds what a capability declares, as plain data. Package
// capability writes it, and request matching, webhook rules, watches and RBAC
// are all derived from it. Start at [Capability].
//
// The callbacks here are package capability's wrappers around users' callbacks.
// They find their capability.Env in their context, under [EnvKey].
package binding

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

// A Handle hides a Capability from the users who hold it.
type Handle struct{ capability Capability }

// Open gives the declarations behind a handle.
func Open(handle *Handle) *Capability { return &handle.capability }

// A Capability is everything that one capability declared.
type Capability struct {
	Name string
	// Namespaces are globs; none means all.
	Namespaces []string
	// OnError and Order are empty where the module's settings apply.
	OnError string
	Order   string
	// FormerFinalizers are those that the capability takes over.
	FormerFinalizers []string

	Steps         []*Step
	Bindings      []Binding
	Mirrors       []*Source
	Schedules     []*Schedule
	Subscriptions []Subscription
	ReadyHooks    []Func

	CRDs    [][]byte
	Rules   []rbacv1.PolicyRule
	Metrics []prometheus.Collector
}

// A Step is one method call in a chain that When began. Steps are recorded so that one with no effect can be reported.
type Step struct {
	Position string
	Method   string
	// Followed is set once another step, or an action, builds on this one.
	Followed bool
	// Reconciled is set on an Owns once a Reconcile builds on it.
	Reconciled bool
}

// Check refuses a step that has no effect, such as a filter after the last action.
func (s *Step) Check() error {
	switch {
	case s.Method == "Owns" && !s.Reconciled:
		return fmt.Errorf("%s: the binding has no Reconcile after Owns", s.Position)
	case !s.Followed:
		return fmt.Errorf("%s: the binding has no action after %s: end it with Mutate, Validate, Watch, Reconcile or Finalize",
			s.Position, s.Method)
	}
	return nil
}

// An Action is what a binding does with the objects that it covers.
type Action string

// The actions. The first two run at admission, the others in the watcher.
const (
	Mutate    Action = "mutate"
	Validate  Action = "validate"
	Watch     Action = "watch"
	Reconcile Action = "reconcile"
	Finalize  Action = "finalize"
)

// Admits reports whether the action answers admission requests.
func (a Action) Admits() bool { return a == Mutate || a == Validate }

// A Source is a kind, and where a user's code named it.
type Source struct {
	// Position is file:line, for errors and logs.
	Position string
	// GoType is the type that objects are decoded into.
	GoType reflect.Type
	// Resource is zero when the Go type does not say which kind it is.
	Resource kubeclient.Resource
	// Namespaces are globs; none means all.
	Namespaces []string
}

// A Filter narrows the objects of a Source.
type Filter struct {
	Operations  []string
	Subresource string
	Names       []string
	NameRegexes []string
	Labels      []Pair
	Annotations []Pair
	Deleting    bool
}

// A Pair is a key, and a glob for its value.
type Pair struct{ Key, Value string }

// A Binding is an action on the objects of one kind that pass a filter.
type Binding struct {
	Source Source
	Filter Filter
	Action Action
	// Owns lists the kinds whose changes reconcile their owner.
	Owns []kubeclient.Resource

	// Admit is set for the actions that admit, and Notify for the others.
	Admit  policies.ProgramFunc
	Notify NotifyFunc

	// Rule and Matcher are filled in by Resolve.
	Rule    match.Rule
	Matcher match.Matcher
}

// A Func is a callback that needs nothing but its context.
type Func func(context.Context) error

// A NotifyFunc handles an event.
type NotifyFunc func(context.Context, Event) error

// An Event is a change to one object. Its objects are shared: decode, do not edit.
type Event = watch.Change[*unstructured.Unstructured]

// RetryAfter is the error of a callback that has not failed, but wants another call.
type RetryAfter time.Duration //nolint:errname // it reads as the instruction that it is

func (r RetryAfter) Error() string { return "retry after " + time.Duration(r).String() }

// A Schedule is a callback and its due times.
type Schedule struct {
	Position string
	Name     string
	Timing   Timing
	Run      func(ctx context.Context, due time.Time) error
}

// Timing has either Every or Cron.
type Timing struct {
	Every time.Duration
	Cron  string
	// Start is zero for "when first seen", and Completions for "no end".
	Start       time.Time
	Completions int
}

// A Subscription is a callback for changes to the store items under a prefix.
type Subscription struct {
	Position string
	Prefix   string
	Notify   func(ctx context.Context, item Item, deleted bool) error
}

// An Item converts to and from a capability.Item.
type Item struct {
	Key       string
	Value     []byte
	Version   string
	ExpiresAt time.Time
}
