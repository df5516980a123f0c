// Package operator runs a module's capabilities. [Load] checks what they declare,
// and says what an install needs for them; a [Host] calls them.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/internal/operator/schedule"
	"postern.dev/postern/kubeclient"
)

// maxNameLength leaves room for scheduleSuffix in a label's value.
const maxNameLength = 50

type (
	declarations = binding.Capability[capability.Env]
	bound        = binding.Binding[capability.Env]
	readyHook    = func(context.Context, capability.Env) error
)

// Settings apply to all of a module's capabilities.
type Settings struct {
	Name naming.Module
	// IgnoredNamespaces are globs. The module's own are always added.
	IgnoredNamespaces []string
	// OnError and Order are what a capability gets unless it chooses.
	OnError capability.ErrorMode
	Order   capability.Order
}

// A Module is a set of capabilities that has been checked. It touches no cluster.
type Module struct {
	name         naming.Module
	capabilities []*checked
}

// checked is one capability, narrowed to the module's settings.
type checked struct {
	*declarations
	// owner is the capability's finalizer, field manager and status annotation.
	owner     string
	onError   capability.ErrorMode
	order     binding.Order
	bindings  []bound
	mirrors   map[*binding.Source]binding.Source
	schedules []timed
	crds      []*unstructured.Unstructured
}

type timed struct {
	*binding.Schedule[capability.Env]
	claims *schedule.Schedule
}

// Load reports every declaration that could never run, all at once.
func Load(settings Settings, capabilities []*capability.Capability) (*Module, error) {
	// A capability that judged the store's own writes would call itself.
	settings.IgnoredNamespaces = append(slices.Clip(settings.IgnoredNamespaces), settings.Name.SystemNamespace(), settings.Name.StoreNamespace())
	m := &Module{name: settings.Name}
	var problems []error
	for i, handle := range capabilities {
		if handle == nil {
			problems = append(problems, fmt.Errorf("capability %d of the module is nil", i+1))
			continue
		}
		c, faults := check(settings, binding.Open((*binding.Handle[capability.Env])(handle)))
		if slices.ContainsFunc(m.capabilities, func(other *checked) bool { return other.Name == c.Name }) {
			faults = append(faults, errors.New("two capabilities have this name"))
		}
		for _, err := range faults {
			problems = append(problems, fmt.Errorf("capability %q: %w", c.Name, err))
		}
		m.capabilities = append(m.capabilities, c)
	}
	if len(problems) > 0 {
		return nil, fault.Invalid.Wrap(errors.Join(problems...))
	}
	return m, nil
}

func check(settings Settings, declared *declarations) (*checked, []error) {
	c := &checked{
		declarations: declared,
		owner:        string(settings.Name) + ".postern.dev/" + declared.Name,
		onError:      cmp.Or(capability.ErrorMode(declared.OnError), settings.OnError, capability.Reject),
		order:        cmp.Or(declared.Order, binding.Order(settings.Order), binding.ByObject),
	}
	scope := binding.Scope{Namespaces: declared.Namespaces, Ignored: settings.IgnoredNamespaces}
	return c, slices.Concat(c.checkSettings(), c.checkCRDs(), c.checkBindings(scope), c.checkMirrors(), c.checkSchedules())
}

func (c *checked) checkSettings() (problems []error) {
	if len(c.Name) > maxNameLength || len(validation.IsDNS1123Label(c.Name)) > 0 {
		problems = append(problems, fmt.Errorf("a name is at most %d lower-case letters, digits and hyphens", maxNameLength))
	}
	if !slices.Contains([]capability.ErrorMode{capability.Reject, capability.Audit, capability.Ignore}, c.onError) {
		problems = append(problems, fmt.Errorf("the error mode %q is not reject, audit or ignore", c.onError))
	}
	if !c.order.Valid() {
		problems = append(problems, fmt.Errorf("the order %q is not kind, kindNs, kindNsName or global", c.order))
	}
	if slices.ContainsFunc(c.ReadyHooks, func(hook readyHook) bool { return hook == nil }) {
		problems = append(problems, errors.New("OnReady: the hook is nil"))
	}
	for _, subscription := range c.Subscriptions {
		if subscription.Notify == nil {
			problems = append(problems, fmt.Errorf("%s: Subscribe: the callback is nil", subscription.Position))
		}
	}
	return problems
}

func (c *checked) checkBindings(scope binding.Scope) (problems []error) {
	for _, step := range c.Steps {
		if err := step.Check(); err != nil {
			problems = append(problems, err)
		}
	}
	for _, declared := range c.Bindings {
		b, err := declared.Resolve(scope)
		if err == nil {
			err = c.agreesWithCRDs(b.Resource)
		}
		if err == nil && b.Action == binding.Finalize && slices.ContainsFunc(c.bindings, func(other bound) bool {
			return other.Action == binding.Finalize && other.Resource == b.Resource
		}) {
			err = fmt.Errorf("a capability has one finalizer, and %s already has a Finalize", b.Resource.Kind)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %s: %w", b.Position, b.Action, err))
			continue
		}
		c.bindings = append(c.bindings, b)
	}
	return problems
}

func (c *checked) checkMirrors() (problems []error) {
	c.mirrors = map[*binding.Source]binding.Source{}
	for _, declared := range c.Mirrors {
		// A capability may read where it must not act: exemptions are best kept in such a namespace.
		source, err := declared.Resolve(binding.Scope{})
		if err == nil {
			err = c.agreesWithCRDs(source.Resource)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: mirror: %w", declared.Position, err))
		}
		c.mirrors[declared] = source
	}
	return problems
}

func (c *checked) checkSchedules() (problems []error) {
	for _, declared := range c.Schedules {
		claims, err := schedule.New(declared.Name, declared.Timing)
		switch {
		case len(validation.IsDNS1123Label(declared.Name)) > 0:
			err = errors.New("a name is at most 63 lower-case letters, digits and hyphens")
		case slices.ContainsFunc(c.schedules, func(other timed) bool { return other.Name == declared.Name }):
			err = errors.New("two schedules have this name")
		case declared.Run == nil:
			err = errors.New("it has no callback: end it with Run")
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: schedule %q: %w", declared.Position, declared.Name, err))
		}
		c.schedules = append(c.schedules, timed{declared, claims})
	}
	return problems
}

// Empty reports whether the module has no capabilities.
func (m *Module) Empty() bool { return len(m.capabilities) == 0 }

// Resource finds a kind among those that are bound or mirrored.
func (m *Module) Resource(kind schema.GroupVersionKind) (kubeclient.Resource, bool) {
	for _, c := range m.capabilities {
		sources := slices.Collect(maps.Values(c.mirrors))
		for _, b := range c.bindings {
			sources = append(sources, b.Source)
		}
		for _, source := range sources {
			if source.Resource.GroupVersionKind() == kind {
				return source.Resource, true
			}
		}
	}
	return kubeclient.Resource{}, false
}

// NeedsWatcher reports whether anything runs outside admission: in a process
// that serves "watch", or else in ticks.
func (m *Module) NeedsWatcher() bool {
	return slices.ContainsFunc(m.capabilities, (*checked).needsWatcher)
}

func (c *checked) needsWatcher() bool {
	return len(c.schedules) > 0 || slices.ContainsFunc(c.bindings, func(b bound) bool { return !b.Action.Admits() })
}

// CheckLambda refuses what cannot work in a process that is frozen between
// calls, and describes the bindings that will never be called there.
func (m *Module) CheckLambda() (unserved []string, err error) {
	for _, c := range m.capabilities {
		for _, subscription := range c.Subscriptions {
			err = errors.Join(err, fmt.Errorf("capability %q: %s: Subscribe cannot work on Lambda, where nothing runs between calls", c.Name, subscription.Position))
		}
		for _, b := range c.bindings {
			if b.Action == binding.Watch || b.Action == binding.Reconcile && slices.Equal(b.Rule.Operations, []string{match.Delete}) {
				unserved = append(unserved, fmt.Sprintf("%s: %s: %s %s", c.Name, b.Position, b.Action, b.Resource.Kind))
			}
		}
	}
	return unserved, fault.Invalid.Wrap(err)
}
