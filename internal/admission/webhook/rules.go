package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/kubeclient"
)

const wildcard = "*"

// Rules say which requests the apiserver sends to each webhook.
type Rules struct {
	Mutate, Validate []admissionv1.RuleWithOperations
}

// A MissingError lists requests that the policies cover and the apiserver does not send.
type MissingError struct {
	Kind  string
	Rules []admissionv1.RuleWithOperations
}

func (e *MissingError) Error() string {
	requests := make([]string, len(e.Rules))
	for i, rule := range e.Rules {
		requests[i] = fmt.Sprintf("%s %s in %q", rule.Operations, strings.Join(rule.Resources, ","), strings.Join(rule.APIGroups, ","))
	}
	return fmt.Sprintf("the policies need rules that the %s lacks (%s); install again to add them", e.Kind, strings.Join(requests, "; "))
}

// Check returns a [MissingError] for each configuration that lacks some of the wanted rules.
func (r Registration) Check(ctx context.Context, wanted Rules) error {
	return errors.Join(r.cover(ctx, Mutating, wanted.Mutate, false), r.cover(ctx, Validating, wanted.Validate, false))
}

// Widen adds the wanted rules that are missing. It removes none, because another replica may
// still hold the policies that need them.
func (r Registration) Widen(ctx context.Context, wanted Rules) error {
	return errors.Join(r.cover(ctx, Mutating, wanted.Mutate, true), r.cover(ctx, Validating, wanted.Validate, true))
}

func (r Registration) cover(ctx context.Context, kind kubeclient.Resource, wanted []admissionv1.RuleWithOperations, add bool) error {
	if len(wanted) == 0 {
		return nil
	}
	missing := wanted
	err := r.edit(ctx, kind, func(webhooks []admissionv1.ValidatingWebhook) []operation {
		if len(webhooks) == 0 {
			return nil
		}
		registered := webhooks[0].Rules
		if missing = uncovered(wanted, registered); len(missing) == 0 || !add {
			return nil
		}
		widened := slices.Concat(registered, missing)
		missing = nil
		return []operation{{"add", "/webhooks/0/rules", widened}}
	})
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return err
	case len(missing) > 0:
		return &MissingError{Kind: kind.Kind, Rules: missing}
	}
	return nil
}

// uncovered gives the wanted rules that match some request that no registered rule does.
func uncovered(wanted, registered []admissionv1.RuleWithOperations) []admissionv1.RuleWithOperations {
	return slices.DeleteFunc(slices.Clone(wanted), func(rule admissionv1.RuleWithOperations) bool {
		return !slices.ContainsFunc(requestsOf(rule), func(r request) bool { return !slices.ContainsFunc(registered, r.matches) })
	})
}

// A request is one combination of a rule's values. Any of them may be the wildcard.
type request struct {
	operation                admissionv1.OperationType
	group, version, resource string
	scope                    admissionv1.ScopeType
}

func requestsOf(rule admissionv1.RuleWithOperations) []request {
	var requests []request
	for _, operation := range rule.Operations {
		for _, group := range rule.APIGroups {
			for _, version := range rule.APIVersions {
				for _, resource := range rule.Resources {
					requests = append(requests, request{operation, group, version, resource, scopeOf(rule)})
				}
			}
		}
	}
	return requests
}

func (r request) matches(rule admissionv1.RuleWithOperations) bool {
	return includes(r.operation, rule.Operations...) && includes(r.group, rule.APIGroups...) && includes(r.version, rule.APIVersions...) &&
		includes(r.scope, scopeOf(rule)) && slices.ContainsFunc(rule.Resources, r.matchesResource)
}

func (r request) matchesResource(pattern string) bool {
	resource, subresource, _ := strings.Cut(r.resource, "/")
	resourcePattern, subresourcePattern, _ := strings.Cut(pattern, "/")
	return includes(resource, resourcePattern) && includes(subresource, subresourcePattern)
}

func includes[T ~string](value T, patterns ...T) bool {
	return slices.Contains(patterns, value) || slices.Contains(patterns, wildcard)
}

func scopeOf(rule admissionv1.RuleWithOperations) admissionv1.ScopeType {
	if rule.Scope == nil {
		return admissionv1.AllScopes
	}
	return *rule.Scope
}
