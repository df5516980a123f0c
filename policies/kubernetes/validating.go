package kubernetes

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

// A validator is the program of a ValidatingAdmissionPolicy.
type validator struct {
	*definition
	validations cel.Validations
	annotations []cel.AuditAnnotation
}

func (c *compiler) validating(doc document.Document, bindings []document.Document) (*policies.Policy, error) {
	spec, err := readSpec[admissionv1.ValidatingAdmissionPolicySpec](c, doc)
	if err != nil {
		return nil, err
	}
	d := c.newDraft(doc, sharedSpec{spec.ParamKind, spec.MatchConstraints, spec.MatchConditions, spec.Variables, spec.FailurePolicy})
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 {
		d.Errorf("spec", "it needs validations or auditAnnotations")
	}
	d.policy.Validator = &validator{
		definition:  d.definition,
		validations: d.Validations("spec.validations", spec.Validations),
		annotations: d.AuditAnnotations("spec.auditAnnotations", spec.AuditAnnotations),
	}

	d.policy.Action = policies.Audit
	for _, doc := range bindings {
		bound, err := readSpec[admissionv1.ValidatingAdmissionPolicyBindingSpec](c, doc)
		if err != nil {
			d.bindingErrs = append(d.bindingErrs, err)
			continue
		}
		own := cel.Base.Compiler(doc)
		action, alsoAudited := readActions(own, bound.ValidationActions)
		b := c.bind(d, own, bound.MatchResources, bound.ParamRef)
		b.action, b.alsoAudited = action, alsoAudited
		if policies.Milder(action, d.policy.Action) == d.policy.Action {
			d.policy.Action = action
		}
	}
	// A policy that only warns or audits must not make the webhook fail closed.
	if d.policy.Action != policies.Deny && d.policy.OnError == policies.Reject {
		d.policy.OnError = policies.AuditError
	}
	return d.finish()
}

func readActions(own *cel.Compiler, actions []admissionv1.ValidationAction) (action policies.Action, alsoAudited bool) {
	const field = "spec.validationActions"
	for _, given := range actions {
		if given != admissionv1.Deny && given != admissionv1.Warn && given != admissionv1.Audit {
			own.Errorf(field, "%q is not Deny, Warn or Audit", given)
		}
	}
	denies := slices.Contains(actions, admissionv1.Deny)
	warns := slices.Contains(actions, admissionv1.Warn)
	audits := slices.Contains(actions, admissionv1.Audit)
	switch {
	case len(actions) == 0:
		own.Errorf(field, "it needs Deny, Warn or Audit")
	case denies && warns:
		own.Errorf(field, "Deny and Warn cannot go together")
	case denies:
		return policies.Deny, audits
	case warns:
		return policies.Warn, audits
	}
	return policies.Audit, false
}

// Run reports failures as findings, since one expression's failure does not stop the others.
func (v *validator) Run(ctx context.Context, request *policies.Request) (policies.Result, error) {
	ctx, cancel := cel.WithTimeout(ctx, v.timeout)
	defer cancel()

	var found outcome
	for run, err := range v.invocations(ctx, request) {
		if err != nil {
			found.add(denial(cel.Failure(err)))
			continue
		}
		v.validate(ctx, request, run, &found)
	}
	return found.result(), nil
}

func (v *validator) validate(ctx context.Context, request *policies.Request, run invocation, found *outcome) {
	matches, err := v.matches(ctx, request, run.params)
	if err != nil {
		found.add(run.binding.enforce(cel.Failure(err)))
	}
	if !matches {
		return
	}

	evaluation := cel.NewEvaluation(ctx, request, run.params)
	for _, finding := range evaluation.Validate(v.validations) {
		found.add(run.binding.enforce(finding))
	}
	annotations, failures := evaluation.Annotate(v.annotations)
	for key, value := range annotations {
		found.annotate(key, value)
	}
	for _, failure := range failures {
		found.add(denial(failure))
	}
}

func (b *binding) enforce(finding policies.Finding) policies.Finding {
	finding.Action, finding.AlsoAudited = b.action, b.alsoAudited
	return finding
}

// An outcome is what all the invocations of a policy have found, each thing once.
type outcome struct {
	findings    []policies.Finding
	annotations map[string][]string
}

func (o *outcome) add(finding policies.Finding) {
	if !slices.Contains(o.findings, finding) {
		o.findings = append(o.findings, finding)
	}
}

func (o *outcome) annotate(key, value string) {
	if o.annotations == nil {
		o.annotations = map[string][]string{}
	}
	if !slices.Contains(o.annotations[key], value) {
		o.annotations[key] = append(o.annotations[key], value)
	}
}

func (o *outcome) result() policies.Result {
	result := policies.Result{Findings: o.findings}
	if o.annotations != nil {
		result.Annotations = make(map[string]string, len(o.annotations))
	}
	for key, values := range o.annotations {
		result.Annotations[key] = strings.Join(values, ", ")
	}
	return result
}
