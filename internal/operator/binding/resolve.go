package binding

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/kubeclient"
)

// Scope is where one capability may act.
type Scope struct {
	// Namespaces and Ignored are globs.
	Namespaces, Ignored []string
	// OnlyIfNamed, if set, is ignored too, except by a source that names it in full.
	OnlyIfNamed string
}

// Resolve narrows a binding to a scope and compiles its rule. It refuses one
// that could never run.
func (b Binding) Resolve(scope Scope) (Binding, error) {
	var err error
	if b.Source, err = b.Source.Resolve(scope); err != nil {
		return b, err
	}
	if err := b.checkAction(); err != nil {
		return b, err
	}
	ignored := scope.Ignored
	if scope.OnlyIfNamed != "" && !slices.Contains(b.Source.Namespaces, scope.OnlyIfNamed) {
		ignored = append(slices.Clip(ignored), scope.OnlyIfNamed)
	}
	if b.Rule, err = b.rule(ignored); err != nil {
		return b, err
	}
	b.Matcher, err = match.Compile(b.Rule)
	return b, err
}

// Resolve narrows a source to a scope, and refuses one that could hold nothing.
func (s Source) Resolve(scope Scope) (Source, error) {
	if s.GoType.Kind() != reflect.Pointer {
		return s, fmt.Errorf("%s is not a pointer, so no object can be decoded into it; *unstructured.Unstructured holds any kind", s.GoType)
	}
	if s.Resource == (kubeclient.Resource{}) {
		return s, fmt.Errorf("%s does not say which kind it is: give the type a method Resource() kubeclient.Resource, or call Of", s.GoType)
	}
	if err := checkResource(s.Resource); err != nil {
		return s, err
	}
	if !s.Resource.Namespaced && s.Resource != kubeclient.Namespaces {
		if len(s.Namespaces) > 0 {
			return s, fmt.Errorf("%s is cluster-scoped, so it is never InNamespace", s.Resource.Kind)
		}
		return s, nil
	}
	var err error
	s.Namespaces, err = scope.narrow(s.Namespaces)
	return s, err
}

// narrow gives the part of the wanted namespaces that is in the scope. None stands for all, in both.
func (scope Scope) narrow(wanted []string) (narrowed []string, err error) {
	for _, namespace := range slices.Concat(wanted, scope.Namespaces) {
		if len(validation.IsDNS1123Label(strings.ReplaceAll(namespace, "*", "x"))) > 0 {
			return nil, fmt.Errorf("%q is neither a namespace's name nor a pattern with *", namespace)
		}
	}
	if len(wanted) == 0 && len(scope.Namespaces) > 0 {
		wanted = []string{match.Any}
	}
	for _, pattern := range wanted {
		within := []string{pattern}
		if len(scope.Namespaces) > 0 && !match.AnyGlob(scope.Namespaces, pattern) {
			within = slices.DeleteFunc(slices.Clone(scope.Namespaces), func(own string) bool { return !match.Glob(pattern, own) })
		}
		if len(within) == 0 {
			return nil, fmt.Errorf("namespace %s is outside the capability's own: %s", pattern, strings.Join(scope.Namespaces, ", "))
		}
		served := slices.DeleteFunc(slices.Clone(within), func(namespace string) bool { return match.AnyGlob(scope.Ignored, namespace) })
		if len(served) == 0 {
			return nil, fmt.Errorf("the module always ignores namespace %s", strings.Join(within, ", "))
		}
		narrowed = append(narrowed, served...)
	}
	return narrowed, nil
}

// ListIn gives the namespaces to list and watch. A single "" stands for the
// whole cluster, which a pattern needs.
func (s Source) ListIn() []string {
	isPattern := func(namespace string) bool { return strings.Contains(namespace, "*") }
	if !s.Resource.Namespaced || len(s.Namespaces) == 0 || slices.ContainsFunc(s.Namespaces, isPattern) {
		return []string{""}
	}
	return slices.Compact(slices.Sorted(slices.Values(s.Namespaces)))
}

func checkResource(r kubeclient.Resource) error {
	if r.Version == "" || r.Kind == "" || r.Plural == "" {
		return fmt.Errorf("the resource %+v needs a Version, a Kind and a Plural", r)
	}
	return nil
}

func (b Binding) checkAction() error {
	on := func(operation string) bool { return slices.Contains(b.Filter.Operations, operation) }
	switch {
	case b.Admit == nil && b.Notify == nil:
		return errors.New("the callback is nil")
	case len(b.Filter.Operations) == 0 && b.Action != Finalize:
		return errors.New("it names no event: add IsCreated, IsUpdated, IsCreatedOrUpdated or IsDeleted")
	case b.Action == Mutate && (on(match.Delete) || on(match.Connect)):
		return errors.New("only an object that is created or updated can be mutated")
	case b.Filter.Deleting && b.Action == Finalize:
		return errors.New("WithDeletionTimestamp would match only once it is too late to add the finalizer")
	case b.Filter.Deleting && !on(match.Update) && !on(match.Delete):
		return errors.New("an object that is being created has no deletion timestamp")
	case on(match.Connect) && b.Filter.Subresource == "":
		return errors.New(`IsConnectedTo needs a Subresource, such as "exec"`)
	case !b.Action.Admits() && b.Filter.Subresource != "":
		return errors.New("a subresource cannot be watched")
	case b.Action.Admits() && b.Source.Resource.Group == "admissionregistration.k8s.io":
		return fmt.Errorf("the apiserver never sends a %s to a webhook", b.Source.Resource.Kind)
	}
	for _, owned := range b.Owns {
		if err := checkResource(owned); err != nil {
			return err
		}
		if b.Source.Resource.Namespaced && !owned.Namespaced {
			return fmt.Errorf("%s is cluster-scoped, so a %s cannot own it", owned.Kind, b.Source.Resource.Kind)
		}
	}
	return nil
}

func (b Binding) rule(ignored []string) (rule match.Rule, err error) {
	rule = match.Rule{
		Groups:             []string{b.Source.Resource.Group},
		Versions:           []string{b.Source.Resource.Version},
		Kinds:              []string{b.Source.Resource.Kind},
		Resources:          []string{b.Source.Resource.Plural},
		Subresources:       []string{b.Filter.Subresource},
		Operations:         slices.Compact(slices.Sorted(slices.Values(b.Filter.Operations))),
		Names:              b.Filter.Names,
		Namespaces:         b.Source.Namespaces,
		ExcludedNamespaces: ignored,
	}
	// These change a Pod's containers, and would otherwise be a way around a binding on its updates.
	if b.Source.Resource == kubeclient.Pods && b.Filter.Subresource == "" && slices.Contains(b.Filter.Operations, match.Update) {
		rule.Subresources = append(rule.Subresources, "ephemeralcontainers", "resize")
	}
	if b.Filter.Deleting {
		rule.Deleting = new(true)
	}
	if slices.Contains(b.Filter.Names, "") {
		return rule, errors.New("WithName was given an empty name")
	}
	if len(b.Filter.NameRegexes) > 1 || len(b.Filter.NameRegexes) == 1 && len(b.Filter.Names) > 0 {
		return rule, errors.New("it takes either WithName or one WithNameRegex")
	}
	rule.NameRegex = strings.Join(b.Filter.NameRegexes, "")
	if rule.Labels, err = required("label", b.Filter.Labels); err != nil {
		return rule, err
	}
	rule.Annotations, err = required("annotation", b.Filter.Annotations)
	return rule, err
}

func required(noun string, pairs []Pair) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range pairs {
		if len(validation.IsQualifiedName(strings.ToLower(pair.Key))) > 0 {
			return nil, fmt.Errorf("no object can have the %s key %q", noun, pair.Key)
		}
		if earlier, repeated := values[pair.Key]; repeated && earlier != pair.Value {
			return nil, fmt.Errorf("%s %s cannot be both %q and %q", noun, pair.Key, earlier, pair.Value)
		}
		values[pair.Key] = pair.Value
	}
	return values, nil
}
