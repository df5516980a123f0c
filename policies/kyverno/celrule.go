package kyverno

import (
	"cmp"
	"context"
	"slices"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

// A celRule is the logic of a rule with validate.cel. It runs as a ValidatingAdmissionPolicy does, and reports its first failure.
type celRule struct {
	actions    []action
	exceptions []*exception
	// parameters may be nil.
	parameters *cel.Parameters
	// webhookConditions are the policy's. The apiserver tests them for Kyverno, so they are never rewritten.
	webhookConditions []*cel.Expression

	conditions  []*cel.Expression
	validations cel.Validations
	annotations []cel.AuditAnnotation
}

// compile gives a copy of the rule with its expressions.
func (r celRule) compile(c compiler, field string, spec *ruleSpec) *celRule {
	own := field + ".validate.cel"
	expressions := slices.Clone(spec.Validate.CEL.Expressions)
	if len(expressions) == 0 {
		c.Errorf(own, "an expression is required")
	}
	for i := range expressions {
		expressions[i].Message = cmp.Or(expressions[i].Message, spec.Validate.Message)
	}
	c.variables(own+".variables", spec.Validate.CEL.Variables)
	r.conditions = c.conditions(field+".celPreconditions", spec.CELPreconditions)
	r.validations = c.Validations(own+".expressions", c.rewritten(expressions))
	r.annotations = c.annotations(own+".auditAnnotations", spec.Validate.CEL.AuditAnnotations)
	return &r
}

func (r *celRule) judge(ctx context.Context, request *policies.Request) Outcome {
	for _, e := range r.exceptions {
		if e.covers(ctx, request) {
			return Outcome{Status: Skip, excusedBy: []*exception{e}}
		}
	}
	action, err := actionFor(r.actions, request)
	if err != nil {
		return errored(err)
	}
	outcome := r.validateEach(ctx, request)
	outcome.Finding.Action, outcome.Finding.Code = action, 0
	return outcome
}

// validateEach validates with each of the parameters, until the rule does not pass.
func (r *celRule) validateEach(ctx context.Context, request *policies.Request) Outcome {
	matches, err := cel.NewEvaluation(ctx, request, nil).Matches(r.webhookConditions)
	switch {
	case err != nil:
		return errored(err)
	case !matches:
		return Outcome{Status: Skip}
	case r.parameters == nil:
		return r.validate(cel.NewEvaluation(ctx, request, nil))
	}

	all, err := r.parameters.Collect(ctx, request)
	if err != nil {
		return errored(err)
	}
	outcome := Outcome{Status: Pass}
	for _, params := range all {
		outcome = r.validate(cel.NewEvaluation(ctx, request, params))
		if outcome.Status != Pass {
			break
		}
	}
	return outcome
}

// validate counts an expression's error as a failure, as Kyverno does.
func (r *celRule) validate(evaluation *cel.Evaluation) Outcome {
	matches, err := evaluation.Matches(r.conditions)
	switch {
	case err != nil:
		return Outcome{Status: Fail, Finding: cel.Failure(err)}
	case !matches:
		return Outcome{Status: Skip}
	}
	annotations, _ := evaluation.Annotate(r.annotations) // in Kyverno they never change the verdict
	if findings := evaluation.Validate(r.validations); len(findings) > 0 {
		return Outcome{Status: Fail, Finding: findings[0], annotations: annotations}
	}
	return Outcome{Status: Pass, annotations: annotations}
}
