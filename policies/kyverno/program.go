package kyverno

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

// A Status is how a rule ended, in the words of Kyverno's reports.
type Status string

// The statuses.
const (
	Pass  Status = "pass"
	Fail  Status = "fail"
	Skip  Status = "skip"
	Error Status = "error"
)

// An Outcome is what one rule made of a request that it matched.
type Outcome struct {
	// Rule is empty but in a ClusterPolicy or a Policy.
	Rule   string
	Status Status
	// Finding says why the rule failed, or what the error was.
	Finding policies.Finding
	// Object is the object as a mutation left it, or nil.
	Object map[string]any

	annotations map[string]string
	excusedBy   []*exception
}

func errored(err error) Outcome {
	return Outcome{Status: Error, Finding: policies.Finding{Message: err.Error(), Action: policies.Deny, Error: true}}
}

// A Program is the logic of one of Kyverno's policies.
type Program struct {
	// Unscored is set if Kyverno's reports call this policy's failures warnings.
	Unscored bool

	policy   *policies.Policy
	rules    []rule
	settings policies.Settings
	// namespace is the only one that the policy judges and reads, or "".
	namespace string
	// kinds are those that its expressions read from the cluster.
	kinds map[resourceName]kinds.Kind
	// appliesOne stops at the first rule that passes or fails.
	appliesOne bool
}

// A rule is one that was written, or one that was generated for a template.
type rule struct {
	name string
	// miss names the field that leaves a request out, or returns "".
	miss  func(context.Context, *policies.Request) (string, error)
	logic func() (logic, error)
}

// logic judges a request that its rule has selected.
type logic interface {
	judge(context.Context, *policies.Request) Outcome
}

// compiled is the logic of a rule as it was written, whose errors are the loader's.
func compiled(l logic) func() (logic, error) { return func() (logic, error) { return l, nil } }

// generated puts off compiling a rule until a workload needs it. It differs from
// one that did compile only in paths below object, which are not type-checked.
func generated(compile func() (logic, error)) func() (logic, error) { return sync.OnceValues(compile) }

// Judge gives an outcome for each rule that matches the request.
func (p *Program) Judge(ctx context.Context, request *policies.Request) []Outcome {
	if p.namespace != "" && request.Namespace != p.namespace {
		return nil
	}
	ctx, cancel := cel.WithTimeout(ctx, cmp.Or(p.settings.Timeout, policies.DefaultTimeout))
	defer cancel()

	var outcomes []Outcome
	for _, r := range p.rules {
		outcome, matched := r.judge(ctx, request)
		if !matched {
			continue
		}
		outcome.Rule = r.name
		outcomes = append(outcomes, outcome)
		if p.appliesOne && (outcome.Status == Pass || outcome.Status == Fail) {
			break
		}
	}
	return outcomes
}

func (r rule) judge(ctx context.Context, request *policies.Request) (outcome Outcome, matched bool) {
	miss, err := r.miss(ctx, request)
	if err != nil {
		return errored(err), true
	}
	if miss != "" {
		if trace := policies.TraceOf(ctx); trace != nil && trace.Explain {
			trace.Miss = closer(trace.Miss, miss)
		}
		return outcome, false
	}
	logic, err := r.logic()
	if err != nil {
		return errored(err), true
	}
	return logic.judge(ctx, request), true
}

// Run gives the failures and the errors as findings. An error is one too, so that it hides no other rule's failure.
func (p *Program) Run(ctx context.Context, request *policies.Request) (policies.Result, error) {
	var result policies.Result
	for _, outcome := range p.Judge(ctx, request) {
		if outcome.Status == Error && !p.policy.ErrorsAreViolations {
			outcome.Finding.Action = policies.Audit
		}
		if outcome.Status == Fail || outcome.Status == Error {
			result.Findings = append(result.Findings, outcome.Finding)
		}
		for _, e := range outcome.excusedBy {
			result.Excuses = append(result.Excuses, e.excuse())
		}
		if outcome.Object != nil {
			result.Object = outcome.Object
		}
		if len(outcome.annotations) > 0 {
			maps.Copy(outcome.annotations, result.Annotations)
			result.Annotations = outcome.annotations
		}
	}
	return result, nil
}

// skip leaves a request out if the policy is off where it is judged, or if no rule matches it.
func (p *Program) skip(_ policies.Phase, request *policies.Request) string {
	if action, known := p.policy.Actions[request.Point]; known && action == "" {
		return "evaluation"
	}
	if p.namespace != "" && request.Namespace != p.namespace {
		return "metadata.namespace"
	}
	if slices.ContainsFunc(p.policy.Inventory, isRoleBinding) {
		return "" // the match may read the cluster, which takes the request's context
	}
	var closest string
	for _, r := range p.rules {
		miss, err := r.miss(context.Background(), request)
		if miss == "" || err != nil {
			return ""
		}
		closest = closer(closest, miss)
	}
	return cmp.Or(closest, "rules")
}

// closer prefers the miss of a rule that is for the object's kind.
func closer(earlier, later string) string {
	if later == "kinds" || later == "resourceRules" {
		return cmp.Or(earlier, later)
	}
	return later
}
