package capability

import (
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/kubeclient"
)

// A Binding selects objects: name an event, narrow it, then add actions. Every
// method returns a copy, so a partial binding can be shared, and an action sees
// only what came before it. A copy that leads to no action is an error at start.
//
// Filters must all pass. At admission they pass if either the old or the new
// object does, so that an update cannot escape by dropping a label.
type Binding[T metav1.Object] struct {
	capability *Capability
	last       *binding.Step
	source     binding.Source
	filter     binding.Filter
	owns       []kubeclient.Resource
	ownSteps   []*binding.Step
}

// A Kind is your own struct for a custom resource. Resource is called on an
// empty value.
type Kind interface {
	metav1.Object
	Resource() kubeclient.Resource
}

// When begins a binding on the kind that T holds. T is a pointer to a
// k8s.io/api type, or to your own struct that embeds TypeMeta and ObjectMeta
// and implements [Kind]. For any other type, such as
// *unstructured.Unstructured, name the kind with [Binding.Of].
func When[T metav1.Object](c *Capability) Binding[T] {
	return Binding[T]{capability: c, source: sourceOf[T](callerPosition())}.step("When")
}

// Of names the kind, where T does not.
func (b Binding[T]) Of(resource kubeclient.Resource) Binding[T] {
	b.source.Resource = resource
	return b.step("Of")
}

// Subresource binds to a subresource such as "scale", "status" or "exec", in
// place of the object. T is what the subresource carries, and [Binding.Of]
// names its parent.
func (b Binding[T]) Subresource(name string) Binding[T] {
	b.filter.Subresource = name
	return b.step("Subresource")
}

// IsCreated adds creation to the binding's events.
func (b Binding[T]) IsCreated() Binding[T] { return b.on("IsCreated", match.Create) }

// IsUpdated adds updates to the binding's events. For a Pod these include
// resizing it and adding an ephemeral container.
func (b Binding[T]) IsUpdated() Binding[T] { return b.on("IsUpdated", match.Update) }

// IsCreatedOrUpdated adds both to the binding's events.
func (b Binding[T]) IsCreatedOrUpdated() Binding[T] {
	return b.on("IsCreatedOrUpdated", match.Create, match.Update)
}

// IsDeleted adds deletion to the binding's events.
func (b Binding[T]) IsDeleted() Binding[T] { return b.on("IsDeleted", match.Delete) }

// IsConnectedTo adds connections to a [Binding.Subresource] such as "exec".
func (b Binding[T]) IsConnectedTo() Binding[T] { return b.on("IsConnectedTo", match.Connect) }

func (b Binding[T]) on(method string, operations ...string) Binding[T] {
	b.filter.Operations = slices.Concat(b.filter.Operations, operations)
	return b.step(method)
}

// InNamespace passes objects in any of the namespaces; * matches any text.
func (b Binding[T]) InNamespace(namespaces ...string) Binding[T] {
	b.source.Namespaces = slices.Concat(b.source.Namespaces, namespaces)
	return b.step("InNamespace")
}

// WithName passes objects with any of the names; * matches any text. An object
// that has only a generateName passes a prefix such as "web-*".
func (b Binding[T]) WithName(names ...string) Binding[T] {
	b.filter.Names = slices.Concat(b.filter.Names, names)
	return b.step("WithName")
}

// WithNameRegex passes objects whose name, or else generateName, holds a match
// of the regular expression.
func (b Binding[T]) WithNameRegex(pattern string) Binding[T] {
	b.filter.NameRegexes = append(slices.Clip(b.filter.NameRegexes), pattern)
	return b.step("WithNameRegex")
}

// WithLabel passes objects with that label; * in the value matches any text.
func (b Binding[T]) WithLabel(key, value string) Binding[T] {
	b.filter.Labels = append(slices.Clip(b.filter.Labels), binding.Pair{Key: key, Value: value})
	return b.step("WithLabel")
}

// WithAnnotation passes objects with that annotation; * in the value matches any text.
func (b Binding[T]) WithAnnotation(key, value string) Binding[T] {
	b.filter.Annotations = append(slices.Clip(b.filter.Annotations), binding.Pair{Key: key, Value: value})
	return b.step("WithAnnotation")
}

// WithDeletionTimestamp passes objects that are waiting for their finalizers.
func (b Binding[T]) WithDeletionTimestamp() Binding[T] {
	b.filter.Deleting = true
	return b.step("WithDeletionTimestamp")
}

// Owns makes a change to an object of these kinds reconcile its owner, and
// derives the rights to read and [Env.Apply] them.
func (b Binding[T]) Owns(resources ...kubeclient.Resource) Binding[T] {
	b = b.step("Owns")
	b.owns = slices.Concat(b.owns, resources)
	b.ownSteps = append(slices.Clip(b.ownSteps), b.last)
	return b
}

// Mutate lets the callback edit [Request.Object] before it is stored. Only what
// it changes is patched: fields that T does not know stay, and no zero values
// are added to what was there. What it adds is encoded as for [Env.Apply].
func (b Binding[T]) Mutate(callback func(context.Context, *Request[T]) error) Binding[T] {
	return b.add(binding.Binding{Action: binding.Mutate, Admit: admitter(callback, true)})
}

// Validate lets the callback refuse a request by returning a [Denial]. Every
// validator runs, and the user sees all denials together.
func (b Binding[T]) Validate(callback func(context.Context, *Request[T]) error) Binding[T] {
	return b.add(binding.Binding{Action: binding.Validate, Admit: admitter(callback, false)})
}

// Watch tells the callback of each change after it is stored, in order and
// once: an error is logged, not retried. What exists when a watcher starts
// arrives as created.
func (b Binding[T]) Watch(callback func(context.Context, *Change[T]) error) Binding[T] {
	return b.add(binding.Binding{Action: binding.Watch, Notify: notifier(callback, b.source.Resource)})
}

// Reconcile calls the callback with an object's latest state, until it
// succeeds. Changes that arrive while it waits in the queue make one call.
// Objects that are being deleted are left to [Binding.Finalize].
func (b Binding[T]) Reconcile(callback func(context.Context, *Change[T]) error) Binding[T] {
	for _, step := range b.ownSteps {
		step.Reconciled = true
	}
	return b.add(binding.Binding{Action: binding.Reconcile, Notify: notifier(callback, b.source.Resource), Owns: b.owns})
}

// Finalize puts a finalizer on the objects as they are admitted, and keeps a
// deleted one in the cluster until the callback succeeds. It needs no event.
//
// A capability's Finalize bindings on one kind share the finalizer. Those that
// pass the deleted object are called in order, and after a failure all again.
// If none does, their labels and annotations are disregarded.
func (b Binding[T]) Finalize(callback func(context.Context, *Change[T]) error) Binding[T] {
	return b.add(binding.Binding{Action: binding.Finalize, Notify: notifier(callback, b.source.Resource)})
}

func (b Binding[T]) add(action binding.Binding) Binding[T] {
	action.Source, action.Filter = b.source, b.filter
	b.last.Followed = true
	b.capability.declared().Bindings = append(b.capability.declared().Bindings, action)
	return b
}

// step records a call that has no effect unless an action follows it.
func (b Binding[T]) step(method string) Binding[T] {
	if b.last != nil {
		b.last.Followed = true
	}
	b.last = &binding.Step{Position: b.source.Position, Method: method}
	b.capability.declared().Steps = append(b.capability.declared().Steps, b.last)
	return b
}

func sourceOf[T metav1.Object](position string) binding.Source {
	source := binding.Source{Position: position, GoType: reflect.TypeFor[T]()}
	if source.GoType.Kind() == reflect.Pointer {
		source.Resource, _ = binding.ResourceOf(empty[T]())
	}
	return source
}
