package kubernetes

import (
	"context"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

// A mutator is the program of a MutatingAdmissionPolicy.
type mutator struct {
	*definition
	mutations []cel.Mutation
}

func (c *compiler) mutating(doc document.Document, bindings []document.Document) (*policies.Policy, error) {
	spec, err := readSpec[admissionv1.MutatingAdmissionPolicySpec](c, doc)
	if err != nil {
		return nil, err
	}
	withoutDeletes(spec.MatchConstraints)
	d := c.newDraft(doc, sharedSpec{spec.ParamKind, spec.MatchConstraints, spec.MatchConditions, spec.Variables, spec.FailurePolicy})
	if len(spec.Mutations) == 0 {
		d.Errorf("spec", "it needs mutations")
	}
	d.policy.Mutator = &mutator{d.definition, d.Mutations("spec.mutations", spec.Mutations)}
	d.policy.Reinvoke = spec.ReinvocationPolicy == admissionv1.IfNeededReinvocationPolicy
	if !d.policy.Reinvoke && spec.ReinvocationPolicy != admissionv1.NeverReinvocationPolicy && spec.ReinvocationPolicy != "" {
		d.Errorf("spec.reinvocationPolicy", "%q is not Never or IfNeeded", spec.ReinvocationPolicy)
	}

	for _, doc := range bindings {
		bound, err := readSpec[admissionv1.MutatingAdmissionPolicyBindingSpec](c, doc)
		if err != nil {
			d.bindingErrs = append(d.bindingErrs, err)
			continue
		}
		withoutDeletes(bound.MatchResources)
		c.bind(d, cel.Base.Compiler(doc), bound.MatchResources, bound.ParamRef)
	}
	return d.finish()
}

// withoutDeletes spells "*" out, since for a mutating policy it leaves out DELETE.
func withoutDeletes(resources *admissionv1.MatchResources) {
	if resources == nil {
		return
	}
	for i := range resources.ResourceRules {
		rule := &resources.ResourceRules[i]
		if slices.Contains(rule.Operations, admissionv1.OperationAll) {
			rule.Operations = []admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Connect}
		}
	}
}

// unmutated is a request for matching only. The apiserver selects its mutating policies before it runs any of them.
func unmutated(request *policies.Request) *policies.Request {
	selected := *request
	selected.Attributes = request.UnmutatedAttributes()
	return &selected
}

// Run gives an object if any invocation passed the match conditions. A mutation that fails is left out, and the next one runs.
func (m *mutator) Run(ctx context.Context, request *policies.Request) (policies.Result, error) {
	ctx, cancel := cel.WithTimeout(ctx, m.timeout)
	defer cancel()

	var result policies.Result
	fail := func(err error) {
		failure := cel.Failure(err)
		failure.Code = http.StatusForbidden
		if !slices.Contains(result.Findings, failure) {
			result.Findings = append(result.Findings, failure)
		}
	}
	for run, err := range m.invocations(ctx, unmutated(request)) {
		matches := false
		if err == nil {
			matches, err = m.matches(ctx, request, run.params)
		}
		if err != nil {
			fail(err)
		}
		if !matches || !request.CanPatch() {
			continue
		}
		for _, mutation := range m.mutations {
			mutated, err := mutate(ctx, request, mutation, run.params)
			if err != nil {
				fail(err)
				continue
			}
			request = mutated
		}
		result.Object = request.Member("object")
	}
	return result, nil
}

// mutate starts a new evaluation, so that the variables too see what earlier mutations did.
func mutate(ctx context.Context, request *policies.Request, mutation cel.Mutation, params cel.Bindings) (*policies.Request, error) {
	object, err := cel.NewEvaluation(ctx, request, params).Mutate(mutation)
	if err != nil {
		return nil, err
	}
	return request.WithObject(object)
}
