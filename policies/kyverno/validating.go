package kyverno

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

// validating is the logic of a ValidatingPolicy. Unlike the apiserver, it stops at the first validation that fails.
type validating struct {
	guard
	validations []validation
	annotations []cel.AuditAnnotation
}

type validation struct {
	condition *cel.Expression
	// messageExpression, if there is one, replaces the message.
	messageExpression *cel.Expression
	message           string
}

func (l *loader) addValidating(doc document.Document) error {
	spec, err := readSpec[validatingSpec](l, doc)
	if err != nil {
		return err
	}
	policy, program := l.newPolicy(doc)
	// Kyverno acts on an error in a validation as on a failure, whatever the failure policy.
	policy.Validator, policy.ErrorsAreViolations = program, true
	policy.Action, err = strictest(spec.ValidationActions)
	if err != nil {
		return doc.Errorf("%s: spec.validationActions: %v", describe(doc), err)
	}

	exceptions := l.exceptionsFor(doc, program)
	return l.addCommon(doc, &spec.commonSpec, program, func(engine *cel.Compiler, t template) logic {
		c := compiler{engine, t.rewrite}
		c.variables("spec.variables", spec.Variables)
		return &validating{
			guard:       guard{program, exceptions, c.conditions("spec.matchConditions", spec.MatchConditions)},
			validations: c.validations("spec.validations", spec.Validations),
			annotations: c.annotations("spec.auditAnnotations", spec.AuditAnnotations),
		}
	})
}

func strictest(actions []admissionv1.ValidationAction) (policies.Action, error) {
	for _, action := range actions {
		if action != admissionv1.Deny && action != admissionv1.Warn && action != admissionv1.Audit {
			return "", fmt.Errorf("%q is not Deny, Warn or Audit", action)
		}
	}
	switch {
	case len(actions) == 0, slices.Contains(actions, admissionv1.Deny):
		return policies.Deny, nil
	case slices.Contains(actions, admissionv1.Warn):
		return policies.Warn, nil
	}
	return policies.Audit, nil
}

func (c compiler) validations(field string, list []admissionv1.Validation) []validation {
	if len(list) == 0 {
		c.Errorf(field, "a validation is required")
	}
	validations := make([]validation, len(list))
	for i, spec := range c.rewritten(list) {
		validations[i] = validation{condition: c.Expression(item(field, i)+".expression", spec.Expression, celgo.BoolType), message: spec.Message}
		if spec.MessageExpression != "" {
			validations[i].messageExpression = c.Expression(item(field, i)+".messageExpression", spec.MessageExpression, celgo.StringType)
		}
	}
	return validations
}

func (v *validating) judge(ctx context.Context, request *policies.Request) Outcome {
	evaluation, outcome := v.enter(ctx, request)
	if evaluation == nil {
		return outcome
	}
	for i, validation := range v.validations {
		value, err := evaluation.Eval(validation.condition)
		if err != nil {
			return errored(err)
		}
		if value == types.True {
			continue
		}
		annotations, failures := evaluation.Annotate(v.annotations)
		if len(failures) > 0 {
			return errored(errors.New(failures[0].Message))
		}
		message := cmp.Or(validation.explain(evaluation), fmt.Sprintf("CEL expression validation failed at index %d", i))
		return Outcome{Status: Fail, Finding: policies.Finding{Message: message, Action: policies.Deny}, annotations: annotations}
	}
	return Outcome{Status: Pass}
}

func (v validation) explain(evaluation *cel.Evaluation) string {
	if v.messageExpression == nil {
		return v.message
	}
	value, err := evaluation.Eval(v.messageExpression)
	if err != nil {
		return "failed to evaluate message expression: " + cmp.Or(errors.Unwrap(err), err).Error()
	}
	message, _ := value.(types.String)
	return string(message)
}
