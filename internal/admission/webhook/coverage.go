package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

// Rules say which requests the apiserver sends to each webhook.
type Rules struct {
	Mutate, Validate []admissionv1.RuleWithOperations
}

// RulesFor derives the rules of both webhooks. A function that is not served gets none.
func RulesFor(bindings []admission.Binding, serves func(functions ...string) bool) (rules Rules) {
	if serves("mutate") {
		rules.Mutate = For(bindings, policies.Mutate).Rules
	}
	if serves("validate") {
		rules.Validate = For(bindings, policies.Validate).Rules
	}
	return rules
}

// A missingRulesError lists requests that the policies cover and the apiserver does not send.
type missingRulesError struct {
	kind  string
	rules []admissionv1.RuleWithOperations
}

func (e *missingRulesError) Error() string {
	requests := make([]string, len(e.rules))
	for i, rule := range e.rules {
		requests[i] = fmt.Sprintf("%s %s in %q", rule.Operations, strings.Join(rule.Resources, ","), strings.Join(rule.APIGroups, ","))
	}
	return fmt.Sprintf("the policies need rules that the %s lacks (%s); install again to add them", e.kind, strings.Join(requests, "; "))
}

// cover reports the wanted rules that the configurations lack, or with add set, adds them.
// It removes none, because another replica may still hold the policies that need them.
func (r Registration) cover(ctx context.Context, wanted Rules, add bool) error {
	return errors.Join(r.coverKind(ctx, Mutating, wanted.Mutate, add), r.coverKind(ctx, Validating, wanted.Validate, add))
}

func (r Registration) coverKind(ctx context.Context, kind kubeclient.Resource, wanted []admissionv1.RuleWithOperations, add bool) error {
	if len(wanted) == 0 {
		return nil
	}
	missing := wanted
	err := r.edit(ctx, kind, func(webhooks []admissionv1.ValidatingWebhook) (patch []patchOperation) {
		if len(webhooks) > 0 {
			missing = nil
		}
		for i, webhook := range webhooks { // namespaces with a failure policy of their own have a webhook of their own
			lacking := uncovered(wanted, webhook.Rules)
			switch {
			case len(lacking) == 0:
			case add:
				patch = append(patch, patchOperation{"add", fmt.Sprintf("/webhooks/%d/rules", i), slices.Concat(webhook.Rules, lacking)})
			default:
				missing = lacking
			}
		}
		return patch
	})
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return err
	case len(missing) > 0:
		return &missingRulesError{kind: kind.Kind, rules: missing}
	}
	return nil
}

// uncovered gives the wanted rules that match some request that no registered rule does.
func uncovered(wanted, registered []admissionv1.RuleWithOperations) []admissionv1.RuleWithOperations {
	var sent []target
	for _, rule := range registered {
		sent = append(sent, ruleTargets(rule)...)
	}
	isMissing := func(t target) bool {
		return !slices.ContainsFunc(sent, func(other target) bool { return other.covers(t) })
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(rule admissionv1.RuleWithOperations) bool {
		return !slices.ContainsFunc(ruleTargets(rule), isMissing)
	})
}

// ruleTargets lists all that a webhook's rule matches.
func ruleTargets(rule admissionv1.RuleWithOperations) []target {
	scope := *cmp.Or(rule.Scope, new(admissionv1.AllScopes))
	var all []target
	for _, operation := range rule.Operations {
		for _, group := range rule.APIGroups {
			for _, version := range rule.APIVersions {
				for _, path := range rule.Resources {
					resource, subresource, _ := strings.Cut(path, "/")
					all = append(all, target{group, version, resource, subresource, string(operation), string(scope)})
				}
			}
		}
	}
	return all
}
