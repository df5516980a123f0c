package operator

import (
	"cmp"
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

// Settings apply to all of a module's capabilities.
type Settings struct {
	Name naming.Module
	// IgnoredNamespaces are globs, for every binding. AdmissionIgnored adds to them for Mutate and Validate, and WatchIgnored for the rest.
	IgnoredNamespaces, AdmissionIgnored, WatchIgnored []string
	// OnError and Order are what a capability gets unless it chooses.
	OnError capability.ErrorMode
	Order   capability.Order
}

// scope is where a capability that is limited to some namespaces may take an action.
//
// The store's namespace is always ignored, or a capability's write to its store could call that capability again.
// So is the system namespace at admission, since Postern's pods must be able to start while it is down.
func (s Settings) scope(namespaces []string, action binding.Action) binding.Scope {
	ignored := append(slices.Clip(s.IgnoredNamespaces), s.Name.StoreNamespace())
	if action.Admits() {
		return binding.Scope{Namespaces: namespaces, Ignored: slices.Concat(ignored, s.AdmissionIgnored, []string{s.Name.SystemNamespace()})}
	}
	return binding.Scope{Namespaces: namespaces, Ignored: slices.Concat(ignored, s.WatchIgnored), OnlyIfNamed: s.Name.SystemNamespace()}
}

// A Module is a set of capabilities that has been checked. It touches no cluster.
type Module struct {
	name         naming.Module
	capabilities []*spec
}

// A spec is what one capability declared, checked and narrowed to the module's settings.
type spec struct {
	declared *binding.Capability
	name     string
	// owner is the capability's finalizer, field manager and status annotation.
	owner     string
	onError   capability.ErrorMode
	order     capability.Order
	bindings  []binding.Binding
	mirrors   map[*binding.Source]binding.Source // each resolved, by its declaration
	schedules []*schedule.Schedule
	crds      []*unstructured.Unstructured
}

// Load reports every declaration that could never run, all at once.
func Load(settings Settings, capabilities []*capability.Capability) (*Module, error) {
	m := &Module{name: settings.Name}
	var problems []error
	for i, handle := range capabilities {
		if handle == nil {
			problems = append(problems, fmt.Errorf("capability %d of the module is nil", i+1))
			continue
		}
		c, faults := check(settings, binding.Open((*binding.Handle)(handle)))
		if slices.ContainsFunc(m.capabilities, func(other *spec) bool { return other.name == c.name }) {
			faults = append(faults, errors.New("two capabilities have this name"))
		}
		for _, err := range faults {
			problems = append(problems, fmt.Errorf("capability %q: %w", c.name, err))
		}
		m.capabilities = append(m.capabilities, c)
	}
	if len(problems) > 0 {
		return nil, fault.Invalid.Wrap(errors.Join(problems...))
	}
	return m, nil
}

func check(settings Settings, declared *binding.Capability) (*spec, []error) {
	c := &spec{
		declared: declared,
		name:     declared.Name,
		owner:    string(settings.Name) + ".postern.dev/" + declared.Name,
		onError:  cmp.Or(capability.ErrorMode(declared.OnError), settings.OnError, capability.Reject),
		order:    cmp.Or(capability.Order(declared.Order), settings.Order, capability.ByObject),
	}
	return c, slices.Concat(
		c.checkSettings(), c.checkCRDs(), c.checkBindings(settings), c.checkFormerFinalizers(), c.checkMirrors(), c.checkSchedules())
}

func (c *spec) checkSettings() (problems []error) {
	if len(c.name) > maxNameLength || len(validation.IsDNS1123Label(c.name)) > 0 {
		problems = append(problems, fmt.Errorf("a name is at most %d lower-case letters, digits and hyphens", maxNameLength))
	}
	if !slices.Contains([]capability.ErrorMode{capability.Reject, capability.Audit, capability.Ignore}, c.onError) {
		problems = append(problems, fmt.Errorf("the error mode %q is not reject, audit or ignore", c.onError))
	}
	if !slices.Contains([]capability.Order{capability.ByObject, capability.ByNamespace, capability.ByKind, capability.Global}, c.order) {
		problems = append(problems, fmt.Errorf("the order %q is not kind, kindNs, kindNsName or global", c.order))
	}
	if slices.ContainsFunc(c.declared.ReadyHooks, func(hook binding.Func) bool { return hook == nil }) {
		problems = append(problems, errors.New("OnReady: the hook is nil"))
	}
	for _, subscription := range c.declared.Subscriptions {
		if subscription.Notify == nil {
			problems = append(problems, fmt.Errorf("%s: Subscribe: the callback is nil", subscription.Position))
		}
	}
	return problems
}

func (c *spec) checkBindings(settings Settings) (problems []error) {
	for _, step := range c.declared.Steps {
		if err := step.Check(); err != nil {
			problems = append(problems, err)
		}
	}
	for _, declared := range c.declared.Bindings {
		b, err := declared.Resolve(settings.scope(c.declared.Namespaces, declared.Action))
		if err == nil {
			err = c.agreesWithCRDs(b.Source.Resource)
		}
		if err == nil && b.Action == binding.Finalize {
			err = c.checkFinalizedVersion(b.Source.Resource)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %s: %w", b.Source.Position, b.Action, err))
			continue
		}
		c.bindings = append(c.bindings, b)
	}
	return problems
}

func (c *spec) checkMirrors() (problems []error) {
	c.mirrors = map[*binding.Source]binding.Source{}
	for _, declared := range c.declared.Mirrors {
		// No scope applies: a capability may read a namespace that it must not act in, such as one that holds its exemptions.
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

func (c *spec) checkSchedules() (problems []error) {
	for i, declared := range c.declared.Schedules {
		parsed, err := schedule.New(declared)
		switch {
		case len(validation.IsDNS1123Label(declared.Name)) > 0:
			err = errors.New("a name is at most 63 lower-case letters, digits and hyphens")
		case slices.ContainsFunc(c.declared.Schedules[:i], func(other *binding.Schedule) bool { return other.Name == declared.Name }):
			err = errors.New("two schedules have this name")
		case declared.Run == nil:
			err = errors.New("it has no callback: end it with Run")
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: schedule %q: %w", declared.Position, declared.Name, err))
		}
		c.schedules = append(c.schedules, parsed)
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
	return slices.ContainsFunc(m.capabilities, func(c *spec) bool {
		return len(c.schedules) > 0 || slices.ContainsFunc(c.bindings, func(b binding.Binding) bool { return !b.Action.Admits() })
	})
}

// CheckLambda refuses what cannot work in a process that is frozen between
// calls, and describes the bindings that will never be called there.
func (m *Module) CheckLambda() (unserved []string, err error) {
	for _, c := range m.capabilities {
		for _, subscription := range c.declared.Subscriptions {
			err = errors.Join(err, fmt.Errorf("capability %q: %s: Subscribe cannot work on Lambda, where nothing runs between calls",
				c.name, subscription.Position))
		}
		for _, b := range c.bindings {
			if b.Action == binding.Watch || b.Action == binding.Reconcile && slices.Equal(b.Rule.Operations, []string{match.Delete}) {
				unserved = append(unserved, fmt.Sprintf("%s: %s: %s %s", c.name, b.Source.Position, b.Action, b.Source.Resource.Kind))
			}
		}
	}
	return unserved, fault.Invalid.Wrap(err)
}

// Names lists the capabilities' names.
func (m *Module) Names() []string {
	names := make([]string, len(m.capabilities))
	for i, capability := range m.capabilities {
		names[i] = capability.name
	}
	return names
}
