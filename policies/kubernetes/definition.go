package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

// A definition is what the two kinds of policy have in common.
type definition struct {
	constraints *cel.Match
	conditions  []*cel.Expression
	bindings    []*binding
	timeout     time.Duration
}

// A binding puts a policy in force for some requests, with some parameters.
type binding struct {
	resources *cel.Match
	// parameters is nil if the policy takes none, or the binding gives none.
	parameters *cel.Parameters

	// Only the binding of a validating policy has actions: the most severe, and whether Audit goes with that.
	action      policies.Action
	alsoAudited bool
}

// sharedSpec holds the fields that the two kinds of policy have in common.
type sharedSpec struct {
	paramKind     *admissionv1.ParamKind
	constraints   *admissionv1.MatchResources
	conditions    []admissionv1.MatchCondition
	variables     []admissionv1.Variable
	failurePolicy *admissionv1.FailurePolicyType
}

// A draft is a policy that is being compiled.
type draft struct {
	*definition
	*cel.Compiler
	policy      *policies.Policy
	paramKind   schema.GroupVersionKind
	bindingErrs []error
}

func (c *compiler) newDraft(doc document.Document, spec sharedSpec) *draft {
	d := &draft{
		definition: &definition{timeout: cmp.Or(c.settings.Timeout, policies.DefaultTimeout)},
		Compiler:   cel.Admission.Compiler(doc).TakeShortcuts(c.settings),
		policy:     &policies.Policy{Name: doc.Object().GetName(), File: doc.File, Line: doc.Line, Action: policies.Deny},
	}
	if spec.paramKind != nil {
		d.Compiler = cel.WithParams.Compiler(doc).TakeShortcuts(c.settings)
		d.paramKind = schema.FromAPIVersionAndKind(spec.paramKind.APIVersion, spec.paramKind.Kind)
		if d.paramKind.Version == "" || d.paramKind.Kind == "" {
			d.Errorf("spec.paramKind", "it needs an apiVersion and a kind")
		}
	}
	switch failurePolicy := *cmp.Or(spec.failurePolicy, new(admissionv1.Fail)); failurePolicy {
	case admissionv1.Fail:
		d.policy.OnError = policies.Reject
	case admissionv1.Ignore:
		d.policy.OnError = policies.IgnoreError
	default:
		d.Errorf("spec.failurePolicy", "%q is not Fail or Ignore", failurePolicy)
	}
	if spec.constraints == nil || len(spec.constraints.ResourceRules) == 0 {
		d.Errorf("spec.matchConstraints", "it needs resourceRules")
	}
	d.constraints = d.Match("spec.matchConstraints", spec.constraints)
	d.Variables("spec.variables", spec.variables)
	d.conditions = d.Conditions("spec.matchConditions", spec.conditions)
	return d
}

// bind adds a binding. The caller may add errors to the binding's compiler first.
func (c *compiler) bind(d *draft, own *cel.Compiler, resources *admissionv1.MatchResources, ref *admissionv1.ParamRef) *binding {
	b := &binding{resources: own.Match("spec.matchResources", resources)}
	if ref != nil && !d.paramKind.Empty() {
		b.parameters = own.Parameters("spec.paramRef", d.paramKind, ref, c.content.Others)
		c.set.Used = append(c.set.Used, b.parameters.Used...)
		d.policy.Inventory = policies.MergeNeeds(d.policy.Inventory, b.parameters.Needs)
	}
	d.policy.ReadsNamespace = d.policy.ReadsNamespace || b.resources.ReadsNamespace()
	d.bindings = append(d.bindings, b)
	d.bindingErrs = append(d.bindingErrs, own.Err())
	return b
}

func (d *draft) finish() (*policies.Policy, error) {
	d.policy.Rules, d.policy.Skip = d.rules(), d.definition.skip
	d.policy.ReadsNamespace = d.policy.ReadsNamespace || d.constraints.ReadsNamespace()
	d.Describe(d.policy)
	return d.policy, errors.Join(d.Err(), errors.Join(d.bindingErrs...))
}

// rules are the policy's, unless those ask for every resource and each binding narrows them.
func (d *definition) rules() match.Rules {
	rules := d.constraints.Rules()
	if !slices.ContainsFunc(rules, func(rule match.Rule) bool { return slices.Contains(rule.Resources, match.Any) }) {
		return rules
	}
	var bound match.Rules
	for _, b := range d.bindings {
		own := b.resources.Rules()
		if len(own) == 0 {
			return rules
		}
		bound = append(bound, own...)
	}
	return bound
}

// exempt are the resources that the apiserver keeps from its policies, so that no policy can lock the cluster up.
var exempt = sets.New(
	"validatingadmissionpolicies.admissionregistration.k8s.io", "validatingadmissionpolicybindings.admissionregistration.k8s.io",
	"mutatingadmissionpolicies.admissionregistration.k8s.io", "mutatingadmissionpolicybindings.admissionregistration.k8s.io",
	"validatingwebhookconfigurations.admissionregistration.k8s.io", "mutatingwebhookconfigurations.admissionregistration.k8s.io",
	"selfsubjectreviews.authentication.k8s.io", "tokenreviews.authentication.k8s.io",
	"localsubjectaccessreviews.authorization.k8s.io", "selfsubjectaccessreviews.authorization.k8s.io",
	"selfsubjectrulesreviews.authorization.k8s.io", "subjectaccessreviews.authorization.k8s.io",
)

// skip leaves the errors of matching to the program, which meets them again.
func (d *definition) skip(phase policies.Phase, request *policies.Request) string {
	if exempt.Has(request.Resource.GroupResource().String()) {
		return "a resource that is exempt from admission policies"
	}
	if phase == policies.Mutate {
		request = unmutated(request)
	}
	if miss, _ := d.constraints.Miss(request); miss != "" {
		return "matchConstraints." + miss
	}
	var miss string
	for _, b := range d.bindings {
		if miss, _ = b.resources.Miss(request); miss == "" {
			return ""
		}
	}
	return "matchResources." + miss
}

// An invocation is one binding with one of its parameters, which is null if it has none.
type invocation struct {
	binding *binding
	params  cel.Bindings
}

// invocations yields each run of the policy that a request calls for, and an error for each binding that cannot be run.
func (d *definition) invocations(ctx context.Context, request *policies.Request) iter.Seq2[invocation, error] {
	return func(yield func(invocation, error) bool) {
		if _, err := d.constraints.Miss(request); err != nil {
			yield(invocation{}, fmt.Errorf("failed to configure policy: %w", err))
			return
		}
		for _, b := range d.bindings {
			all, err := b.paramsFor(ctx, request)
			if err != nil && !yield(invocation{}, fmt.Errorf("failed to configure binding: %w", err)) {
				return
			}
			for _, params := range all {
				if !yield(invocation{b, params}, nil) {
					return
				}
			}
		}
	}
}

var noParams = []cel.Bindings{{"params": cel.Value(nil)}}

// paramsFor gives none if the binding does not cover the request.
func (b *binding) paramsFor(ctx context.Context, request *policies.Request) ([]cel.Bindings, error) {
	miss, err := b.resources.Miss(request)
	switch {
	case miss != "" || err != nil:
		return nil, err
	case b.parameters == nil:
		return noParams, nil
	}
	return b.parameters.Collect(ctx, request)
}

// matches tests the match conditions. The apiserver shows them no namespace.
func (d *definition) matches(ctx context.Context, request *policies.Request, params cel.Bindings) (bool, error) {
	if len(d.conditions) == 0 {
		return true, nil
	}
	bindings := cel.Bindings{"params": params["params"], "namespaceObject": cel.Value(nil)}
	return cel.NewEvaluation(ctx, request, bindings).Matches(d.conditions)
}

// denial is a failure that denies whatever the binding's actions are, unless the policy ignores failures.
func denial(failure policies.Finding) policies.Finding {
	failure.KeepsAction = true
	return failure
}
