// Package admission runs policies of every dialect, and capabilities, as one chain. Admission, check, scan and
// the check before provisioning all judge through it. Start at [Evaluator.Answer] for a webhook call,
// or at [Evaluator.Check] for objects; both end in a pass down the chain, in pass.go.
package admission

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// Options assemble an Evaluator. All are optional.
type Options struct {
	// Policies gives the current set: a loader's Current, or [Fixed].
	Policies func(context.Context) *policies.Set
	// Capabilities are the policies written in Go. They run after the set's, in the order given.
	Capabilities []*policies.Policy
	// Before runs ahead of the chain, and its error rejects the request. After sees the decision, and must not edit it.
	Before func(context.Context, *policies.Request) error
	After  func(context.Context, *policies.Request, *Decision)
	// IgnoredNamespaces are globs. What is in them is allowed unseen.
	IgnoredNamespaces []string
	Cluster           policies.Cluster
	// Point is where Mutate and Validate enforce. The default is admission.
	Point policies.Point
	// Shadow makes every response a plain yes. Decisions still hold the real verdict.
	Shadow bool
	// KeepNotable keeps decisions for [Evaluator.Notable].
	KeepNotable bool

	DecisionLog *DecisionLog
	Log         *slog.Logger
	Metrics     prometheus.Registerer
	Now         func() time.Time
}

// Fixed serves one set for ever.
func Fixed(set *policies.Set) func(context.Context) *policies.Set {
	return func(context.Context) *policies.Set { return set }
}

// An Evaluator judges objects. It is safe for concurrent use.
type Evaluator struct {
	options Options
	metrics *metrics
	recent  recent
	notable notable
	chain   atomic.Pointer[chain]
}

// New fails on a capability that no request could match.
func New(options Options) (*Evaluator, error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.Point = cmp.Or(options.Point, policies.AtAdmission)
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Policies == nil {
		options.Policies = Fixed(&policies.Set{})
	}
	for _, policy := range options.Capabilities {
		if err := checkPolicy(policy); err != nil {
			return nil, fault.Invalid.Errorf("%s: %w", policy.Name, err)
		}
	}
	metrics, err := newMetrics(options.Metrics)
	if err != nil {
		return nil, err
	}
	return &Evaluator{options: options, metrics: metrics}, nil
}

// Policies gives the set that is judging now.
func (e *Evaluator) Policies(ctx context.Context) *policies.Set { return e.options.Policies(ctx) }

// Shadow reports whether verdicts are only recorded.
func (e *Evaluator) Shadow() bool { return e.options.Shadow }

// IgnoredNamespaces are the globs of the namespaces that nothing judges.
func (e *Evaluator) IgnoredNamespaces() []string { return e.options.IgnoredNamespaces }

// Bindings lists what is enforced at admission, in the order in which it runs.
func (e *Evaluator) Bindings(ctx context.Context) []Binding {
	return e.BindingsAt(ctx, e.options.Point)
}

// BindingsAt is Bindings for any enforcement point.
func (e *Evaluator) BindingsAt(ctx context.Context, point policies.Point) []Binding {
	var bindings []Binding
	for _, s := range e.currentChain(ctx).steps {
		if s.policy.ActionAt(point) != "" {
			bindings = append(bindings, s.binding())
		}
	}
	return bindings
}

func (e *Evaluator) currentChain(ctx context.Context) *chain {
	set := e.options.Policies(ctx)
	c := e.chain.Load()
	if c == nil || c.set != set {
		c = newChain(set, e.options.Capabilities)
		e.chain.Store(c)
	}
	return c
}

// Mutate runs the mutators on an AdmissionReview. It fails only if the body is not one.
func (e *Evaluator) Mutate(ctx context.Context, body []byte) (*Decision, error) {
	return e.parseAndDecide(ctx, policies.Mutate, body)
}

// Validate runs the validators on an AdmissionReview. It fails only if the body is not one.
func (e *Evaluator) Validate(ctx context.Context, body []byte) (*Decision, error) {
	return e.parseAndDecide(ctx, policies.Validate, body)
}

func (e *Evaluator) parseAndDecide(ctx context.Context, phase policies.Phase, body []byte) (*Decision, error) {
	started := time.Now()
	request, err := policies.ParseReview(body)
	if err != nil {
		return nil, err
	}
	defer request.Release()
	return e.decide(ctx, phase, request, started), nil
}

// decide judges a request, and records the decision.
func (e *Evaluator) decide(ctx context.Context, phase policies.Phase, request *policies.Request, started time.Time) *Decision {
	c := e.currentChain(ctx)
	requestedDryRun := request.DryRun
	request.DryRun = requestedDryRun || e.options.Shadow
	request.Point = e.options.Point
	request.Now = e.options.Now()
	request.SetCluster(ctx, e.options.Cluster)

	if e.options.Shadow && phase == policies.Validate && !e.options.ignores(request) {
		// The mutators' patch was withheld, but the verdict should be the one that enforcing would give.
		mutation := e.newPass(c, policies.Mutate, request)
		mutation.runSteps(ctx)
		request = mutation.request
	}
	p := e.newPass(c, phase, request)
	decision := p.decision
	decision.DryRun, decision.Shadow = requestedDryRun, e.options.Shadow
	p.run(ctx)
	e.record(decision, request, started)
	return decision
}

// record puts a decision in the metrics, the recent decisions and the decision log.
func (e *Evaluator) record(decision *Decision, request *policies.Request, started time.Time) {
	took := time.Since(started)
	decision.Microseconds = took.Microseconds()
	e.metrics.observe(decision, took)
	shown := decision.masked()
	e.recent.add(shown)
	if e.options.KeepNotable && shown.isNotable() {
		e.notable.add(Notable{shown, keptReview(shown, request)})
	}
	e.options.DecisionLog.write(shown, request, e.options.Log)
}

func (o *Options) ignores(request *policies.Request) bool {
	namespace := request.EffectiveNamespace()
	return namespace != "" && match.AnyGlob(o.IgnoredNamespaces, namespace)
}
