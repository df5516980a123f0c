package gatekeeper

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

const celEngine = "K8sNativeValidation"

type celSource struct {
	Variables   []admissionv1.Variable
	Validations []admissionv1.Validation
	// Gatekeeper reads this key in the singular, and ignores the plural.
	MatchCondition, MatchConditions []admissionv1.MatchCondition
	FailurePolicy                   admissionv1.FailurePolicyType
}

// givenVariables are those that every template has. A constraint with no parameters has null for them.
var givenVariables = []admissionv1.Variable{
	{Name: "anyObject", Expression: "object != null ? object : oldObject"},
	{Name: "params", Expression: "params.?spec.?parameters.orValue(dyn(null))"},
}

// A celTemplate is the compiled CEL of a ConstraintTemplate.
type celTemplate struct {
	compiler     *cel.Compiler
	conditions   []*cel.Expression
	validations  cel.Validations
	ignoreErrors bool
	timeout      time.Duration
}

// compile is given the source's field in the document.
func (s celSource) compile(doc document.Document, field string, settings policies.Settings) (*celTemplate, error) {
	c := cel.WithParams.Compiler(doc).TakeShortcuts(settings)
	c.Variables(field, givenVariables)
	c.Variables(field+".variables", s.Variables)
	t := &celTemplate{
		compiler:     c,
		conditions:   c.Conditions(field+".matchCondition", s.MatchCondition),
		validations:  c.Validations(field+".validations", s.Validations),
		ignoreErrors: s.FailurePolicy == admissionv1.Ignore,
		timeout:      cmp.Or(settings.Timeout, policies.DefaultTimeout),
	}
	if !slices.Contains([]admissionv1.FailurePolicyType{"", admissionv1.Fail, admissionv1.Ignore}, s.FailurePolicy) {
		c.Errorf(field+".failurePolicy", "%q is not Fail or Ignore", s.FailurePolicy)
	}
	if len(s.Validations) == 0 {
		c.Errorf(field, "it has no validations")
	}
	var probe policies.Policy
	if c.Describe(&probe); probe.Authorizes {
		c.Errorf(field, "Gatekeeper gives a template no authorizer")
	}
	return t, c.Err()
}

func (s celSource) notices(doc document.Document, field string) policies.Notices {
	if len(s.MatchConditions) == 0 {
		return nil
	}
	message := describe(doc) + ": Gatekeeper ignores matchConditions, and so does Postern: the key that both read is matchCondition"
	return policies.Notices{{File: doc.File, Line: doc.LineOfField(field + ".matchConditions"), Message: message}}
}

// bind gives the policy of a constraint its program. The parameters have their defaults.
func (t *celTemplate) bind(policy *policies.Policy, constraint map[string]any, parameters any) {
	if spec, _ := constraint["spec"].(map[string]any); spec["parameters"] != nil {
		constraint, spec = maps.Clone(constraint), maps.Clone(spec)
		constraint["spec"], spec["parameters"] = spec, parameters
	}
	policy.Validator = celProgram{t, cel.Bindings{"params": cel.Value(constraint)}}
	t.compiler.Describe(policy)
}

// A celProgram is a template with one constraint's parameters.
type celProgram struct {
	*celTemplate
	bindings cel.Bindings
}

// Run fails if its time is up or the request ends. That also stops an expression, which failurePolicy: Ignore must not turn into a yes.
func (p celProgram) Run(ctx context.Context, request *policies.Request) (policies.Result, error) {
	ctx, cancel := cel.WithTimeout(ctx, p.timeout)
	defer cancel()

	findings := p.violations(cel.NewEvaluation(ctx, request, p.bindings))
	if err := ctx.Err(); err != nil {
		return policies.Result{}, fault.Timeout.Errorf("stopped at its limit of %s, or with the request: %w", p.timeout, err)
	}
	return policies.Result{Findings: findings}, nil
}

// Reads reports whether some expression mentions a member of the request.
func (t *celTemplate) Reads(member string) bool {
	mentions := func(expression *cel.Expression) bool { return strings.Contains(expression.Text, member) }
	return slices.ContainsFunc(t.compiler.Expressions(), mentions)
}

// violations has one for each expression that is false. As in Gatekeeper, one that fails is a violation like any other.
func (t *celTemplate) violations(evaluation *cel.Evaluation) (findings []policies.Finding) {
	switch matches, err := evaluation.Matches(t.conditions); {
	case err != nil:
		findings = []policies.Finding{cel.Failure(err)}
	case matches:
		findings = evaluation.Validate(t.validations)
	}
	findings = slices.DeleteFunc(findings, func(finding policies.Finding) bool { return finding.Error && t.ignoreErrors })
	for i := range findings {
		findings[i].Error, findings[i].Code = false, http.StatusForbidden
	}
	return findings
}
