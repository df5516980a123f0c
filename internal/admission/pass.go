package admission

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// The Before hook and the final diff can fail too. Their findings carry these names, and always reject the request.
var (
	beforeHook = &policies.Policy{Name: "before"}
	finalPatch = &policies.Policy{Name: "patch"}
)

// byException is why a step that an exception covers does not run.
const byException = "an exception"

// A pass takes one request down the chain, in one phase.
type pass struct {
	options *Options
	metrics *metrics
	chain   *chain
	phase   policies.Phase
	// offline is set in a check, whose caller reports what the log otherwise would.
	offline bool

	// original is the request as it arrived, and request is that with the mutations so far.
	original, request *policies.Request
	decision          *Decision
	// matched names the policies that judged the object. It is kept only offline.
	matched []string
	// atLimit is set to true when a policy is stopped for its time or memory. It is nil outside a check.
	atLimit *bool

	// explainer is nil unless somebody asks why.
	explainer *explainer
	// only, if set, picks the policies that take part.
	only func(*policies.Policy) bool
	// expansion is set while a generated object is judged, and expandedPod once a Pod has been.
	expansion   *policies.Expansion
	expandedPod bool
	// reinvocable are the mutators to run again if the object changes.
	reinvocable []invocation
}

func (e *Evaluator) newPass(c *chain, phase policies.Phase, request *policies.Request) *pass {
	return &pass{
		options: &e.options, metrics: e.metrics, chain: c, phase: phase,
		original: request, request: request, decision: newDecision(phase, request, c.set.Revision),
	}
}

// run calls the policies between the hooks.
func (p *pass) run(ctx context.Context) {
	if p.options.ignores(p.request) {
		return
	}
	if err := p.callBefore(ctx); err != nil {
		p.fail(beforeHook, err)
	} else {
		p.runSteps(ctx)
	}
	p.conclude()
	p.callAfter(ctx)
}

func (p *pass) callBefore(ctx context.Context) error {
	if p.options.Before == nil {
		return nil
	}
	return p.recoverPanic(beforeHook.Name, func() error { return p.options.Before(ctx, p.request) })
}

func (p *pass) callAfter(ctx context.Context) {
	if p.options.After == nil {
		return
	}
	_ = p.recoverPanic("after", func() error { // the verdict stands, and the panic is logged
		p.options.After(ctx, p.request, p.decision)
		return nil
	})
}

func (p *pass) runSteps(ctx context.Context) {
	steps := p.chain.candidates(p.phase, &p.request.Attributes)
	if p.options.Log.Enabled(ctx, slog.LevelDebug) {
		p.logUnrouted(ctx, steps)
	}
	if p.explainer != nil {
		p.explainUnrouted(steps)
	}
	for len(steps) > 0 {
		series := leadingSeries(steps)
		if len(series) > 0 {
			p.runSeries(ctx, series)
		} else {
			p.runStep(ctx, steps[0])
		}
		steps = steps[max(len(series), 1):]
	}
	p.reinvoke(ctx)
}

func (p *pass) runStep(ctx context.Context, s *step) {
	switch {
	case !p.includes(s.policy):
	case p.explainer.wants(s.policy):
		p.explainStep(ctx, s)
	default:
		_, _ = p.tryStep(ctx, s) // the decision has all that came of it
	}
}

func (p *pass) includes(policy *policies.Policy) bool { return p.only == nil || p.only(policy) }

// tryStep says why the step did not run, or how it failed.
func (p *pass) tryStep(ctx context.Context, s *step) (string, error) {
	reason, err := p.skipReason(s)
	if reason != "" {
		if p.options.Log.Enabled(ctx, slog.LevelDebug) {
			p.logSkip(ctx, s, reason)
		}
		return reason, nil
	}
	if err == nil {
		err = p.recoverPanic(s.policy.Name, func() error { return p.runPolicy(ctx, s) })
	}
	if err != nil {
		p.fail(s.policy, err)
	}
	return "", err
}

// skipReason says why a step does not run, or returns "". It fails if it cannot tell whether the step matches.
func (p *pass) skipReason(s *step) (string, error) {
	if s.policy.Skip != nil {
		if reason := s.policy.Skip(p.phase, p.request); reason != "" {
			return reason, nil
		}
	}
	miss, err := s.matcher.Explain(&p.request.Attributes)
	if miss != match.Matched && err == nil {
		return string(miss), nil
	}
	for _, exception := range s.exceptions {
		if !exception.ForContainers() && exception.Covers(&p.request.Attributes, p.request.Now) {
			p.excuse(s.policy, exception.Name, exception.Reason)
			return byException, nil
		}
	}
	return "", err
}

// excuse lists each exception once, however often the policy runs.
func (p *pass) excuse(policy *policies.Policy, exception, reason string) {
	p.decision.Excused = appendNew(p.decision.Excused, []Excuse{{policy.Name, exception, reason}})
}

// containerExceptions gives those in force that excuse only some of the object's containers.
func (p *pass) containerExceptions(s *step) []*policies.Exception {
	var inForce []*policies.Exception
	for _, exception := range s.exceptions {
		if exception.ForContainers() && exception.Covers(&p.request.Attributes, p.request.Now) {
			inForce = append(inForce, exception)
		}
	}
	return inForce
}

func (p *pass) runPolicy(ctx context.Context, s *step) error {
	policy := s.policy
	result, used, err := policy.RunExcusing(ctx, p.phase, p.request, p.containerExceptions(s))
	for _, exception := range used {
		p.excuse(policy, exception.Name, exception.Reason)
	}
	for _, excuse := range result.Excuses {
		p.excuse(policy, excuse.Exception, excuse.Reason)
	}
	if p.offline && (len(result.Excuses) == 0 || len(result.Findings) > 0) {
		p.matched = append(p.matched, policy.Name)
	}
	if err == nil && p.phase == policies.Mutate {
		if policy.Reinvoke && result.Object != nil {
			p.reinvocable = append(p.reinvocable, invocation{s, p.request})
		}
		err = p.acceptMutation(policy, result.Object)
	}
	if err == nil && result.Expansion != nil {
		err = p.judgeExpansion(ctx, *result.Expansion)
	}
	if err != nil {
		return err
	}
	for _, finding := range result.Findings {
		p.acceptFinding(policy, finding)
	}
	for key, value := range result.Annotations {
		if p.decision.Annotations == nil {
			p.decision.Annotations = map[string]string{}
		}
		p.decision.Annotations[policy.Name+"/"+key] = redactor(p.original, p.request)(value)
	}
	return nil
}

func (p *pass) acceptFinding(policy *policies.Policy, finding policies.Finding) {
	if finding.Error {
		p.recordFailure(policy, errors.New(finding.Message))
		if policy.OnError == policies.IgnoreError && !policy.ErrorsAreViolations {
			return
		}
	}
	if !finding.KeepsAction {
		finding.Action = policies.Milder(finding.Action, policy.ActionAt(p.request.Point))
	}
	finding.Code = cmp.Or(finding.Code, http.StatusBadRequest)
	p.report(policy, finding)
}

// fail applies the policy's OnError.
func (p *pass) fail(policy *policies.Policy, err error) {
	finding := policies.Finding{Message: err.Error(), Action: policies.Deny, Error: true, Code: http.StatusInternalServerError}
	switch {
	case policy.ErrorsAreViolations:
		finding.Action = policy.ActionAt(p.request.Point)
		finding.Code = http.StatusForbidden
	case policy.OnError == policies.AuditError:
		finding.Action = policies.Audit
	case policy.OnError == policies.IgnoreError:
		finding.Action = ""
	}
	if errors.Is(err, match.ErrNoParent) {
		finding.Code = http.StatusNotFound // as the apiserver would answer, and as kubectl drain expects of a Pod that is gone
	}
	p.recordFailure(policy, err)
	if finding.Action != "" {
		p.report(policy, finding)
	}
}

func (p *pass) recordFailure(policy *policies.Policy, err error) {
	p.metrics.failed(policy.Name, err)
	if kind := fault.KindOf(err); p.atLimit != nil && (kind == fault.Timeout || kind == fault.TooLarge) {
		*p.atLimit = true
	}
	if !p.offline {
		message := redactor(p.original, p.request)(err.Error())
		p.options.Log.Warn("a policy failed",
			"policy", policy.Name, "uid", p.request.UID, "onError", policy.OnError.OrDefault(), "error", message)
	}
}

func (p *pass) report(policy *policies.Policy, finding policies.Finding) {
	finding.Policy, finding.Constraint, finding.Quiet = policy.Name, policy.Constraint, policy.QuietAudit
	if p.expansion != nil {
		finding = p.asImplied(finding)
	}
	p.decision.Findings = append(p.decision.Findings, finding)
}

// conclude makes the one diff, gives the verdict, and takes a Secret's values out of the findings.
func (p *pass) conclude() {
	d := p.decision
	if p.request != p.original && !denied(d.Findings) {
		patch, err := diff(p.original.Member("object"), p.request.Member("object"))
		if err != nil {
			p.fail(finalPatch, err)
		}
		d.Patch = patch
	}
	d.Allowed = !denied(d.Findings)
	if len(d.Findings) == 0 {
		return
	}
	redact := redactor(p.original, p.request)
	for i := range d.Findings {
		finding := &d.Findings[i]
		finding.Message, finding.Field = redact(finding.Message), redact(finding.Field)
	}
	d.Findings = boundFindings(d.Findings)
}

func denied(findings []policies.Finding) bool {
	return slices.ContainsFunc(findings, policies.Finding.Denies)
}

// recoverPanic turns a panic into an error.
func (p *pass) recoverPanic(name string, call func() error) (err error) {
	defer fault.Recover(func(caught *fault.Panic) {
		caught.Log(context.Background(), p.options.Log, "a step panicked", "policy", name)
		err = caught
	})
	return call()
}

// logUnrouted logs the steps that the chain's index left out, which runSteps never sees.
func (p *pass) logUnrouted(ctx context.Context, routed []*step) {
	for _, s := range p.chain.steps {
		if s.phase == p.phase && !slices.Contains(routed, s) {
			miss, _ := s.matcher.Explain(&p.request.Attributes)
			p.logSkip(ctx, s, cmp.Or(string(miss), "operations"))
		}
	}
}

func (p *pass) logSkip(ctx context.Context, s *step, because string) {
	p.options.Log.DebugContext(ctx, "binding skipped", "policy", s.policy.Name, "because", because, "uid", p.request.UID,
		"operation", p.request.Operation, "kind", p.request.Kind.Kind, "namespace", p.request.Namespace, "name", p.request.Name)
}
