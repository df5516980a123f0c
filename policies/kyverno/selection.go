package kyverno

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
)

// filters gives those that count. As in Kyverno, any wins over all, and all over a filter in place.
func (s selection) filters() []filter {
	switch {
	case len(s.Any) > 0:
		return s.Any
	case len(s.All) > 0:
		return s.All
	case s.isEmpty():
		return nil
	}
	return []filter{s.filter}
}

// selects is false if there are no filters.
func (s selection) selects(ctx context.Context, request *policies.Request) (bool, error) {
	miss, err := s.miss(ctx, request)
	return miss == "" && err == nil, err
}

// miss names the field that leaves a request out, or returns "".
func (s selection) miss(ctx context.Context, request *policies.Request) (string, error) {
	closest, needsAll := "kinds", len(s.Any) == 0
	for _, f := range s.filters() {
		miss, err := f.miss(ctx, request)
		if err != nil || (miss == "") != needsAll {
			return miss, err
		}
		if miss != "kinds" {
			closest = miss
		}
	}
	return closest, nil
}

// routes cover at least the requests that a match selects.
func (s selection) routes() match.Rules {
	var rules, kindless match.Rules
	for _, f := range s.filters() {
		for _, kind := range f.kinds() {
			rules = append(rules, kind.route(f.Resources.Operations))
		}
		if len(f.Resources.Kinds) == 0 {
			kindless = append(kindless, match.Rule{Operations: f.Resources.Operations}.WithDefaults())
		}
	}
	if len(s.Any) == 0 && len(rules) > 0 {
		return rules // all filters must pass, so those with kinds bound the rest
	}
	return append(rules, kindless...)
}

// declare tells a policy what the selection reads from the cluster.
func (s selection) declare(policy *policies.Policy) {
	for _, f := range s.filters() {
		policy.ReadsNamespace = policy.ReadsNamespace || f.Resources.NamespaceSelector != nil
		if len(f.Roles)+len(f.ClusterRoles) > 0 {
			policy.Inventory = policies.MergeNeeds(policy.Inventory, roleBindings)
		}
	}
}

// check refuses what could never be tested.
func (s selection) check() error {
	for _, f := range s.filters() {
		for _, kind := range f.Resources.Kinds {
			if _, ok := parseKind(kind); !ok {
				return fmt.Errorf("kinds: %q is not a kind, such as Pod, apps/v1/Deployment or Pod/exec", kind)
			}
		}
		for _, selector := range []*metav1.LabelSelector{f.Resources.Selector, f.Resources.NamespaceSelector} {
			if _, err := selectsLabels(selector, nil); err != nil {
				return fmt.Errorf("selector: %w", err)
			}
		}
	}
	_, err := match.Compile(s.routes()...)
	return err
}

func (f filter) isEmpty() bool { return reflect.ValueOf(f).IsZero() }

func (f filter) kinds() []kindPattern {
	patterns := make([]kindPattern, len(f.Resources.Kinds))
	for i, kind := range f.Resources.Kinds {
		patterns[i], _ = parseKind(kind) // checked when it was loaded
	}
	return patterns
}

func (f filter) miss(ctx context.Context, request *policies.Request) (string, error) {
	object := cmp.Or(request.Object, request.OldObject, &match.Object{})
	if miss := cmp.Or(f.routeMiss(request), f.metadataMiss(request, object)); miss != "" {
		return miss, nil
	}
	if selected, err := selectsLabels(f.Resources.Selector, object.Labels); !selected {
		return "selector", err
	}
	if selected, err := selectsNamespace(f.Resources.NamespaceSelector, request); !selected {
		return "namespaceSelector", err
	}
	if selected, err := f.selectsUser(ctx, request); !selected {
		return "subjects, roles or clusterRoles", err
	}
	return "", nil
}

func (f filter) routeMiss(request *policies.Request) string {
	covers := func(kind kindPattern) bool { return kind.covers(&request.Attributes) }
	switch wanted := f.Resources; {
	case f.isEmpty(), len(wanted.Kinds) > 0 && !slices.ContainsFunc(f.kinds(), covers):
		return "kinds"
	case len(wanted.Operations) > 0 && !anyWildcard(wanted.Operations, request.Operation):
		return "operations"
	}
	return ""
}

func (f filter) metadataMiss(request *policies.Request, object *match.Object) string {
	name := cmp.Or(object.Name, object.GenerateName, request.Name)
	switch wanted := f.Resources; {
	case wanted.Name != "" && !wildcard(wanted.Name, name), len(wanted.Names) > 0 && !anyWildcard(wanted.Names, name):
		return "names"
	case len(wanted.Namespaces) > 0 && !anyWildcard(wanted.Namespaces, request.EffectiveNamespace()):
		return "namespaces"
	case !hasEntries(object.Annotations, wanted.Annotations):
		return "annotations"
	}
	return ""
}

// selectsNamespace passes everything if there is no selector. Kyverno's never selects a Namespace itself.
func selectsNamespace(selector *metav1.LabelSelector, request *policies.Request) (bool, error) {
	switch {
	case selector == nil:
		return true, nil
	case request.IsNamespace():
		return false, nil
	case request.Namespace == "":
		return selectsLabels(selector, nil)
	}
	have, err := request.NamespaceLabels()
	if err != nil {
		return false, err
	}
	return selectsLabels(selector, have)
}

// selectsLabels is a label selector whose matchLabels may hold wildcards. A nil one passes everything.
func selectsLabels(selector *metav1.LabelSelector, have map[string]string) (bool, error) {
	if selector == nil {
		return true, nil
	}
	expressions, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: selector.MatchExpressions})
	if err != nil {
		return false, err
	}
	return hasEntries(have, selector.MatchLabels) && expressions.Matches(labels.Set(have)), nil
}

// hasEntries reports whether each pair of patterns fits some entry.
func hasEntries(have, patterns map[string]string) bool {
	for keyPattern, valuePattern := range patterns {
		fits := func(key string) bool { return wildcard(keyPattern, key) && wildcard(valuePattern, have[key]) }
		if !slices.ContainsFunc(slices.Collect(maps.Keys(have)), fits) {
			return false
		}
	}
	return true
}
