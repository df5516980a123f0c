package cel

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"postern.dev/postern/policies"
)

// Conditions compiles match conditions.
func (c *Compiler) Conditions(field string, list []admissionv1.MatchCondition) []*Expression {
	conditions := make([]*Expression, len(list))
	for i, condition := range list {
		conditions[i] = c.Expression(member(field, i, "expression"), condition.Expression, celgo.BoolType).as(asCondition)
	}
	return conditions
}

// Matches reports whether all conditions hold. One that is false outweighs the errors of the others.
func (e *Evaluation) Matches(conditions []*Expression) (bool, error) {
	e.spent = 0
	var errs []error
	for _, condition := range conditions {
		value, err := e.evalWithin(celconfig.RuntimeCELCostBudgetMatchConditions, condition)
		switch {
		case errors.Is(err, ErrOutOfBudget):
			return false, err
		case err != nil:
			errs = append(errs, err)
		case value == types.False:
			return false, nil
		}
	}
	return len(errs) == 0, utilerrors.NewAggregate(errs)
}

// Validations are those of one policy.
type Validations struct {
	list []validation
	// together is nil if there is only one, whose own memo does as well.
	together *memo
}

// A validation is an expression that must be true, and what to say if it is not.
type validation struct {
	condition *Expression
	// messageExpression may be nil. The message stands in for it.
	messageExpression *Expression
	message           string
	code              int32
}

var reasonCodes = map[metav1.StatusReason]int32{
	metav1.StatusReasonUnauthorized:          http.StatusUnauthorized,
	metav1.StatusReasonForbidden:             http.StatusForbidden,
	metav1.StatusReasonRequestEntityTooLarge: http.StatusRequestEntityTooLarge,
	metav1.StatusReasonInvalid:               http.StatusUnprocessableEntity,
}

// Validations compiles validations, with their messages and reasons.
func (c *Compiler) Validations(field string, list []admissionv1.Validation) Validations {
	validations, conditions := make([]validation, len(list)), make([]*Expression, len(list))
	for i, spec := range list {
		reason := *cmp.Or(spec.Reason, new(metav1.StatusReasonInvalid))
		conditions[i] = c.Expression(member(field, i, "expression"), spec.Expression, celgo.BoolType)
		validations[i] = validation{
			condition: conditions[i],
			message:   cmp.Or(strings.TrimSpace(spec.Message), "failed expression: "+strings.TrimSpace(spec.Expression)),
			code:      reasonCodes[reason],
		}
		if validations[i].code == 0 {
			c.Errorf(member(field, i, "reason"), "%q is not Unauthorized, Forbidden, Invalid or RequestEntityTooLarge", reason)
		}
		if spec.MessageExpression != "" {
			validations[i].messageExpression = c.Expression(member(field, i, "messageExpression"), spec.MessageExpression, celgo.StringType)
		}
	}
	if len(list) < 2 {
		return Validations{list: validations}
	}
	return Validations{validations, c.newMemo(conditions...)}
}

// Validate gives a denial for each validation that is false, and a [Failure] for each that fails, in order.
// The dialect applies its failure policy to those. Running out of budget is a Failure that replaces all others.
func (e *Evaluation) Validate(validations Validations) []policies.Finding {
	e.spent = 0
	var findings []policies.Finding
	found := e.recall(validations.together)
	for i := range validations.list {
		validation := &validations.list[i]
		result := found.outcome(e, i, func() outcome { return e.remembered(validation.condition) })
		value, err := e.accept(celconfig.RuntimeCELCostBudget, validation.condition, result)
		switch {
		case errors.Is(err, ErrOutOfBudget):
			return []policies.Finding{Failure(err)}
		case err != nil:
			findings = append(findings, Failure(err))
		case value != types.True:
			findings = append(findings, policies.Finding{Message: e.message(validation), Action: policies.Deny, Code: validation.code})
		}
	}
	return findings
}

// Failure is the denial that the apiserver makes of a policy's own error.
func Failure(err error) policies.Finding {
	return policies.Finding{Message: err.Error(), Action: policies.Deny, Error: true, Code: http.StatusUnprocessableEntity}
}

// message falls back on the fixed message if the expression fails, or gives no text, several lines or too much.
func (e *Evaluation) message(validation *validation) string {
	if validation.messageExpression == nil {
		return validation.message
	}
	value, _ := e.evalWithin(celconfig.RuntimeCELCostBudget, validation.messageExpression)
	text, _ := value.(types.String)
	message := strings.TrimSpace(string(text))
	if message == "" || len(message) > celconfig.MaxEvaluatedMessageExpressionSizeBytes || strings.Contains(message, "\n") {
		return validation.message
	}
	return message
}

// maxAnnotationBytes is where the apiserver cuts an audit annotation.
const maxAnnotationBytes = 10 << 10

// An AuditAnnotation is an expression whose value goes to the apiserver's audit log.
type AuditAnnotation struct {
	key   string
	value *Expression
}

// AuditAnnotations compiles audit annotations.
func (c *Compiler) AuditAnnotations(field string, list []admissionv1.AuditAnnotation) []AuditAnnotation {
	annotations := make([]AuditAnnotation, len(list))
	for i, spec := range list {
		value := c.Expression(member(field, i, "valueExpression"), spec.ValueExpression, celgo.StringType, celgo.NullType)
		annotations[i] = AuditAnnotation{spec.Key, value}
	}
	return annotations
}

// Annotate gives the annotations that are neither null nor empty, for [policies.Result], and a [Failure] for each that fails.
func (e *Evaluation) Annotate(annotations []AuditAnnotation) (values map[string]string, failures []policies.Finding) {
	e.spent = 0
	for _, annotation := range annotations {
		value, err := e.evalWithin(celconfig.RuntimeCELCostBudget, annotation.value)
		text, _ := value.(types.String)
		trimmed := strings.TrimSpace(string(text))
		switch {
		case errors.Is(err, ErrOutOfBudget):
			return nil, []policies.Finding{Failure(err)}
		case err != nil:
			failures = append(failures, Failure(err))
		case trimmed != "":
			if values == nil {
				values = map[string]string{}
			}
			values[annotation.key] = trimmed[:min(len(trimmed), maxAnnotationBytes)]
		}
	}
	return values, failures
}
