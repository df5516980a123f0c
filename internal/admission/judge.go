package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"runtime/debug"
	"time"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/review"
)

// hookName stands for the Before hook in findings.
const hookName = "before"

// A judge holds what stays fixed while one object is judged: the policies, the time and the cluster.
type judge struct {
	*Evaluator
	chain   *chain
	now     time.Time
	point   policies.Point
	cluster *requestCluster
	dryRun  bool
	// offline is set in a check, whose caller reports what the log otherwise would.
	offline bool
	// generated is set for a Pod that was made from a workload's template.
	generated bool
}

func (e *Evaluator) newJudge(ctx context.Context, point policies.Point, cluster policies.Cluster) judge {
	return judge{Evaluator: e, chain: e.currentChain(ctx), now: e.options.Now(), point: point, cluster: &requestCluster{cluster: cluster}}
}

// A pass is one run down the chain.
type pass struct {
	judge
	request  Request
	original *review.Review
	input    *policies.Input
	decision *Decision
	// matched names the links that judged the object. It is kept only offline.
	matched []string
}

func (j judge) newPass(ctx context.Context, phase Phase, r *review.Review) *pass {
	r.NamespaceLabels = func() (map[string]string, error) { return j.cluster.labels(ctx, r.Namespace) }
	p := &pass{judge: j, original: r, decision: newDecision(phase, r, j.now, j.chain.set.Revision)}
	p.request = Request{
		Phase: phase, UID: r.UID, Operation: r.Operation, Kind: r.Kind, Resource: r.Resource, Subresource: r.Subresource,
		Namespace: r.Namespace, Name: r.Name, DryRun: r.DryRun || j.dryRun, cluster: j.cluster,
	}
	p.advance(r)
	return p
}

func (j judge) run(ctx context.Context, phase Phase, r *review.Review) *pass {
	p := j.newPass(ctx, phase, r)
	if !j.ignores(&r.Request) {
		p.runLinks(ctx)
		p.conclude()
	}
	return p
}

func (j judge) runWithHooks(ctx context.Context, phase Phase, r *review.Review) *pass {
	before, after := j.options.Before, j.options.After
	p := j.newPass(ctx, phase, r)
	if j.ignores(&r.Request) {
		return p
	}
	var err error
	if before != nil {
		err = j.recovering(hookName, func() error { return before(ctx, &p.request) })
	}
	if err != nil {
		p.fail(&link{Binding: Binding{Name: hookName, OnError: policies.Reject}}, err)
	} else {
		p.runLinks(ctx)
	}
	if p.conclude(); after != nil {
		_ = j.recovering("after", func() error { after(ctx, &p.request, p.decision); return nil }) // only a panic, which is logged
	}
	return p
}

// advance makes a review the one that the rest of the chain sees.
func (p *pass) advance(r *review.Review) {
	p.request.review = r
	p.input = p.chain.set.NewInput(r, p.cluster.orNil(), p.now)
}

func (p *pass) runLinks(ctx context.Context) {
	debugging := p.options.Log.Enabled(ctx, slog.LevelDebug)
	links := p.chain.candidates(p.request.Phase, p.request.Match())
	if debugging {
		p.logUnrouted(ctx, links)
	}
	for _, l := range links {
		skip, err := p.skips(l)
		switch {
		case skip != "" && debugging:
			p.logSkip(ctx, l, skip)
		case skip != "":
		case err != nil:
			p.fail(l, err)
		default:
			if err := p.recovering(l.Name, func() error { return p.runLink(ctx, l) }); err != nil {
				p.fail(l, err)
			}
		}
	}
}

// skips says why a link does not run. With an error instead, it cannot tell whether the link matches.
func (p *pass) skips(l *link) (string, error) {
	request := p.request.Match()
	if l.isConstraint() {
		if why := p.skipsConstraint(l.policy, request); why != "" {
			return why, nil
		}
	}
	miss, err := l.matcher.Explain(request)
	if miss != match.Matched && err == nil {
		return string(miss), nil
	}
	for _, exception := range l.exceptions {
		if exception.Covers(request, p.now) {
			p.decision.Excused = append(p.decision.Excused, Excuse{l.Name, exception.Name, exception.Reason})
			return "an exception", nil
		}
	}
	return "", err
}

func (p *pass) skipsConstraint(constraint *policies.Policy, request *match.Request) string {
	namespace := request.EffectiveNamespace()
	switch {
	case constraint.ActionAt(p.point) == "":
		return "scopedEnforcementActions"
	case constraint.Source == policies.Original && p.generated, constraint.Source == policies.Generated && !p.generated:
		return "source"
	case namespace != "" && match.AnyGlob(p.chain.set.Exclusions[p.point], namespace):
		return "Gatekeeper's Config"
	}
	return ""
}

func (p *pass) runLink(ctx context.Context, l *link) error {
	if p.offline {
		p.matched = append(p.matched, l.Name)
	}
	result, err := p.evaluate(ctx, l)
	if err == nil && l.Phase == Mutate {
		err = p.adopt(l, result.Object)
	}
	if err != nil {
		return err
	}
	action := l.actionAt(p.point)
	for _, violation := range result.Denials {
		p.report(l, Finding{Violation: violation, Action: action, code: cmp.Or(result.Code, http.StatusBadRequest)})
	}
	if action != policies.Audit {
		action = policies.Warn
	}
	for _, violation := range result.Warnings {
		p.report(l, Finding{Violation: violation, Action: action})
	}
	return nil
}

func (p *pass) evaluate(ctx context.Context, l *link) (Result, error) {
	switch {
	case l.policy == nil:
		return l.run(ctx, &p.request)
	case l.Phase == Validate:
		found, err := l.policy.Validate(ctx, p.input)
		return Result{Denials: found.Denials, Warnings: found.Warnings, Code: http.StatusForbidden}, err
	case !p.canPatch():
		return Result{}, nil
	}
	found, err := l.policy.Mutate(ctx, p.input)
	if err != nil || len(found.Patch) == 0 {
		return Result{}, err
	}
	object := p.request.Object()
	return Result{Object: object}, found.Patch.Apply(object)
}

// fail applies the link's onError. A constraint's error is a violation, with the constraint's action.
func (p *pass) fail(l *link, err error) {
	finding := Finding{Violation: policies.Violation{Message: err.Error()}, Action: policies.Deny, Error: true, code: http.StatusInternalServerError}
	switch {
	case l.isConstraint():
		finding.Action, finding.code = l.actionAt(p.point), http.StatusForbidden
	case l.OnError == policies.AuditError:
		finding.Action = policies.Audit
	case l.OnError == policies.IgnoreError:
		finding.Action = ""
	}
	p.metrics.failed(l.Name, err)
	if finding.Action != "" {
		p.report(l, finding)
	}
	if !p.offline {
		p.options.Log.Warn("a policy failed", "policy", l.Name, "uid", p.request.UID, "onError", l.OnError, "error", redactor(p.original, p.request.review)(finding.Message))
	}
}

func (p *pass) report(l *link, finding Finding) {
	finding.Policy, finding.constraint = l.Name, l.isConstraint()
	p.decision.Findings = append(p.decision.Findings, finding)
}

// recovering turns a panic into an error. Only the runtime's own is quoted, for any other could hold part of the object.
func (j judge) recovering(name string, call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = errors.New("it panicked")
			if cause, ok := value.(runtime.Error); ok {
				err = fmt.Errorf("it panicked: %w", cause)
			}
			j.options.Log.Error("a step panicked", "policy", name, "error", err, "stack", string(debug.Stack()))
		}
	}()
	return call()
}

func (p *pass) logUnrouted(ctx context.Context, routed []*link) {
	for i := range p.chain.links {
		l := &p.chain.links[i]
		if len(routed) > 0 && routed[0] == l {
			routed = routed[1:]
		} else if l.Phase == p.request.Phase {
			miss, _ := l.matcher.Explain(p.request.Match())
			p.logSkip(ctx, l, cmp.Or(string(miss), "operations"))
		}
	}
}

func (p *pass) logSkip(ctx context.Context, l *link, because string) {
	p.options.Log.DebugContext(ctx, "binding skipped", "policy", l.Name, "because", because, "uid", p.request.UID,
		"operation", p.request.Operation, "kind", p.request.Kind.Kind, "namespace", p.request.Namespace, "name", p.request.Name)
}
