package kyverno

import (
	"context"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

// addCommon adds a ValidatingPolicy or a MutatingPolicy: one rule as it was written, and one for each template.
func (l *loader) addCommon(doc document.Document, spec *commonSpec, program *Program, compile func(*cel.Compiler, template) logic) error {
	environment := environmentOf(program)
	c := environment.Compiler(doc).TakeShortcuts(program.settings)
	if mode := spec.Evaluation.Mode; mode != "" && mode != "Kubernetes" {
		l.refuse(doc, "its evaluation mode is "+mode+", and Postern judges only Kubernetes objects", "spec.evaluation.mode")
		return nil
	}
	if spec.MatchConstraints == nil || len(spec.MatchConstraints.ResourceRules) == 0 {
		c.Errorf("spec.matchConstraints", "resourceRules are required")
		return c.Err()
	}
	program.policy.OnError = onError(c, spec.FailurePolicy)

	program.addRule(c.Match("spec.matchConstraints", spec.MatchConstraints), compiled(compile(c, template{})))
	if ok, err := l.accept(doc, c, program); !ok {
		return err
	}
	for _, t := range spec.templates() {
		constraints := t.constraints(spec.MatchConstraints.ResourceRules[0].Operations)
		program.addRule(c.Match("spec.matchConstraints", constraints), generated(func() (logic, error) {
			c := environment.Compiler(doc).TakeShortcuts(program.settings)
			logic := compile(c, t)
			return logic, c.Err()
		}))
	}
	l.add(program, spec.Evaluation.Admission.Enabled, spec.Evaluation.Background.Enabled)
	return nil
}

func (p *Program) addRule(constraints *cel.Match, logic func() (logic, error)) {
	miss := func(_ context.Context, request *policies.Request) (string, error) { return constraints.Miss(request) }
	p.rules = append(p.rules, rule{miss: miss, logic: logic})
	p.policy.Rules = append(p.policy.Rules, constraints.Rules()...)
	p.policy.ReadsNamespace = p.policy.ReadsNamespace || constraints.ReadsNamespace()
}

// onError still reports an error that Ignore lets through.
func onError(c *cel.Compiler, failurePolicy admissionv1.FailurePolicyType) policies.OnError {
	switch failurePolicy {
	case admissionv1.Ignore:
		return policies.AuditError
	case "", admissionv1.Fail:
	default:
		c.Errorf("spec.failurePolicy", "%q is not Fail or Ignore", failurePolicy)
	}
	return policies.Reject
}

// A guard is what may stop a ValidatingPolicy or a MutatingPolicy before its own work: exceptions, and match conditions.
type guard struct {
	program    *Program
	exceptions []*exception
	conditions []*cel.Expression
}

// enter gives the evaluation to go on with, or nil and the rule's outcome.
func (g guard) enter(ctx context.Context, request *policies.Request) (*cel.Evaluation, Outcome) {
	bindings := g.program.bindings(ctx, request)
	evaluation := cel.NewEvaluation(ctx, request, bindings)
	matched, err := g.matchingExceptions(evaluation, request)
	if err != nil {
		return nil, errored(err)
	}
	allowed := allowanceOf(matched)
	if len(matched) > 0 && (allowed.isEmpty() || g.program.policy.Mutates()) {
		return nil, Outcome{Status: reportedStatus(matched), excusedBy: matched}
	}
	bindings[exceptionsVariable] = allowed.value

	matches, err := g.holds(evaluation, g.conditions)
	switch {
	case err != nil:
		return nil, errored(err)
	case !matches:
		return nil, Outcome{Status: Skip}
	}
	return evaluation, Outcome{}
}

func (g guard) matchingExceptions(evaluation *cel.Evaluation, request *policies.Request) ([]*exception, error) {
	var matched []*exception
	for _, e := range g.exceptions {
		if !policies.Reaches(e.reach, &request.Attributes) {
			continue
		}
		matches, err := g.holds(evaluation, e.conditions)
		if err != nil {
			return nil, err
		}
		if matches {
			matched = append(matched, e)
		}
	}
	return matched, nil
}

// holds takes an error for false if the failure policy is Ignore.
func (g guard) holds(evaluation *cel.Evaluation, conditions []*cel.Expression) (bool, error) {
	matches, err := evaluation.Matches(conditions)
	if err != nil && g.program.policy.OnError == policies.Reject {
		return false, err
	}
	return matches, nil
}
