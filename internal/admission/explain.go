package admission

import (
	"cmp"
	"context"
	"slices"
	"time"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
)

// ExplainOptions say what an explanation holds. The zero value has every policy, with the expressions that decided.
type ExplainOptions struct {
	// Policies, if set, are globs over the names of those to explain. The others still run.
	Policies []string
	// Print adds what Rego printed, and Trace adds OPA's trace.
	Print, Trace bool
}

// An Outcome is what one policy made of one object.
type Outcome string

// The outcomes. A policy that fails with an error has Failed, whatever becomes of the request.
const (
	Unmatched Outcome = "unmatched"
	Excused   Outcome = "excused"
	Passed    Outcome = "passed"
	Mutated   Outcome = "mutated"
	Audited   Outcome = "audited"
	Warned    Outcome = "warned"
	Denied    Outcome = "denied"
	Failed    Outcome = "failed"
)

// Outcomes lists them from the least that a policy can do to the most.
var Outcomes = []Outcome{Unmatched, Excused, Passed, Mutated, Audited, Warned, Denied, Failed}

// An Explanation says why one policy did or did not act on one object, in one phase.
type Explanation struct {
	Policy string         `json:"policy"`
	Phase  policies.Phase `json:"phase"`
	File   string         `json:"file,omitempty"`
	Line   int            `json:"line,omitempty"`
	// Generated is the kind of the object that was judged, if that was made from a template, as a workload's Pod is.
	Generated string `json:"generated,omitempty"`

	Outcome Outcome `json:"outcome"`
	// Miss is the field of the policy that left the object out.
	Miss string `json:"miss,omitempty"`
	// Excused has the exceptions that covered the object, or some of its containers.
	Excused  []Excuse           `json:"excused,omitempty"`
	Findings []policies.Finding `json:"findings,omitempty"`
	Error    string             `json:"error,omitempty"`
	Patch    []Operation        `json:"patch,omitempty"`

	Expressions []policies.Expression `json:"expressions,omitempty"`
	// Omitted counts further expressions.
	Omitted int      `json:"omitted,omitempty"`
	Printed []string `json:"printed,omitempty"`
	Trace   []string `json:"trace,omitempty"`
	// Withheld is set if values and output are left out, because the policy saw a Secret.
	Withheld bool `json:"withheld,omitempty"`

	policy *policies.Policy
}

// Explain judges a review in one phase, as a dry run at some time, and says what each policy did. It records no decision.
func (e *Evaluator) Explain(
	ctx context.Context, phase policies.Phase, review []byte, at time.Time, options ExplainOptions,
) (*Decision, []Explanation, error) {
	request, err := policies.ParseReview(review)
	if err != nil {
		return nil, nil, err
	}
	defer request.Release()
	request.Point, request.Now, request.DryRun = e.options.Point, at, true
	request.SetCluster(ctx, e.options.Cluster)

	p := e.newPass(e.currentChain(ctx), phase, request)
	p.offline, p.explainer = true, newExplainer(&options)
	p.run(ctx)
	return p.decision.masked(), p.explainer.finish(), ctx.Err()
}

// An explainer gathers the explanations for one object, and for what is generated from it.
type explainer struct {
	options      ExplainOptions
	explanations []Explanation
}

// newExplainer gives nil if nothing is to be explained.
func newExplainer(options *ExplainOptions) *explainer {
	if options == nil {
		return nil
	}
	return &explainer{options: *options}
}

// wants may be called on nil.
func (x *explainer) wants(policy *policies.Policy) bool {
	return x != nil && (len(x.options.Policies) == 0 || match.AnyGlob(x.options.Policies, policy.Name))
}

// add keeps one explanation of a policy that runs in several rounds: that of the first round in which it did the most.
func (x *explainer) add(next Explanation) {
	i := slices.IndexFunc(x.explanations, func(e Explanation) bool {
		return e.policy == next.policy && e.Phase == next.Phase && e.Generated == next.Generated
	})
	switch {
	case i < 0:
		x.explanations = append(x.explanations, next)
	case slices.Index(Outcomes, next.Outcome) > slices.Index(Outcomes, x.explanations[i].Outcome):
		x.explanations[i] = next
	}
}

// finish does not say of a policy that it is for another kind, if it was for the kind of the workload or of its Pod.
func (x *explainer) finish() []Explanation {
	if x == nil {
		return nil
	}
	var kept []Explanation
	for i, e := range x.explanations {
		saysMore := func(other Explanation) bool {
			return other.policy == e.policy && other.Phase == e.Phase && !other.missedKind()
		}
		same := func(other Explanation) bool {
			return other.policy == e.policy && other.Phase == e.Phase && other.Miss == e.Miss
		}
		repeats := e.Outcome == Unmatched && slices.ContainsFunc(x.explanations[:i], same)
		if !repeats && (!e.missedKind() || !slices.ContainsFunc(x.explanations, saysMore)) {
			kept = append(kept, e)
		}
	}
	return kept
}

func (e Explanation) missedKind() bool { return e.Miss == "kinds" || e.Miss == "resources" }

func (p *pass) newExplanation(s *step) Explanation {
	e := Explanation{Policy: s.policy.Name, Phase: p.phase, File: s.policy.File, Line: s.policy.Line, policy: s.policy}
	if p.request.Generated {
		e.Generated = p.request.Kind.Kind
	}
	return e
}

// explainUnrouted covers the steps that the chain's index left out.
func (p *pass) explainUnrouted(routed []*step) {
	for _, s := range p.chain.steps {
		if s.phase != p.phase || slices.Contains(routed, s) || !p.explainer.wants(s.policy) || !p.includes(s.policy) {
			continue
		}
		miss, _ := s.matcher.Explain(&p.request.Attributes)
		e := p.newExplanation(s)
		e.Outcome, e.Miss = Unmatched, cmp.Or(string(miss), "operations")
		p.explainer.add(e)
	}
}

// explainStep runs a step with a trace, and tells what it did from what it added to the decision.
func (p *pass) explainStep(ctx context.Context, s *step) {
	options := p.explainer.options
	trace := &policies.Trace{Explain: true, Print: options.Print, Steps: options.Trace}
	if outer := policies.TraceOf(ctx); outer != nil {
		trace.Coverage = outer.Coverage
	}
	before, findings, excuses := p.request, len(p.decision.Findings), len(p.decision.Excused)
	miss, err := p.tryStep(policies.WithTrace(ctx, trace), s)

	e := p.newExplanation(s)
	e.Expressions, e.Omitted, e.Printed, e.Trace = trace.Expressions, trace.Omitted, trace.Printed, trace.EngineTrace
	// Other policies add to the decision while an expansion runs.
	e.Findings = slices.DeleteFunc(slices.Clone(p.decision.Findings[findings:]), func(f policies.Finding) bool { return f.Policy != e.Policy })
	e.Excused = slices.DeleteFunc(slices.Clone(p.decision.Excused[excuses:]), func(x Excuse) bool { return x.Policy != e.Policy })
	if err == nil && p.request != before {
		e.Patch, err = diff(before.Member("object"), p.request.Member("object"))
	}
	if err != nil {
		e.Error = err.Error()
	}

	if !trace.Judged {
		miss = cmp.Or(miss, trace.Miss)
	}
	if e.Outcome = e.outcome(miss); e.Outcome == Unmatched {
		e.Miss = miss
	}
	e.Findings = boundFindings(e.Findings)
	p.explainer.add(e.shown(before, p.request))
}

func (e Explanation) outcome(miss string) Outcome {
	has := func(action policies.Action) bool {
		return slices.ContainsFunc(e.Findings, func(f policies.Finding) bool { return f.Action == action })
	}
	switch {
	case e.Error != "", slices.ContainsFunc(e.Findings, func(f policies.Finding) bool { return f.Error }):
		return Failed
	case has(policies.Deny):
		return Denied
	case has(policies.Warn):
		return Warned
	case has(policies.Audit):
		return Audited
	case len(e.Patch) > 0:
		return Mutated
	case len(e.Excused) > 0, miss == byException:
		return Excused
	case miss != "":
		return Unmatched
	}
	return Passed
}
