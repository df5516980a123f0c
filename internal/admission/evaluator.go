package admission

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/review"
)

// Options assemble an Evaluator. All are optional.
type Options struct {
	// Policies gives the current set: a loader's Current, or [Fixed].
	Policies func(context.Context) *policies.Set
	Steps    []Step
	// Before runs ahead of the chain, and its error rejects the request. After sees the decision, and must not edit it.
	Before func(context.Context, *Request) error
	After  func(context.Context, *Request, *Decision)
	// IgnoredNamespaces are globs. What is in them is allowed unseen.
	IgnoredNamespaces []string
	Cluster           policies.Cluster
	// Point is where Mutate and Validate enforce. The default is admission.
	Point policies.Point
	// Shadow makes every response a plain yes. Decisions still hold the real verdict.
	Shadow bool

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
	steps   []link
	metrics *metrics
	recent  recent
	chain   atomic.Pointer[chain]
}

// New fails on a step that no request could match.
func New(options Options) (*Evaluator, error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.Point = cmp.Or(options.Point, policies.AtAdmission)
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Policies == nil {
		empty, err := policies.Compile(policies.Limits{})
		if err != nil {
			return nil, err
		}
		options.Policies = Fixed(empty)
	}
	e := &Evaluator{options: options}
	var err error
	if e.steps, err = stepLinks(options.Steps); err != nil {
		return nil, err
	}
	if e.metrics, err = newMetrics(options.Metrics); err != nil {
		return nil, err
	}
	return e, nil
}

// Policies gives the set that is judging now.
func (e *Evaluator) Policies(ctx context.Context) *policies.Set { return e.options.Policies(ctx) }

// Shadow reports whether verdicts are only recorded.
func (e *Evaluator) Shadow() bool { return e.options.Shadow }

// IgnoredNamespaces are the globs of the namespaces that nothing judges.
func (e *Evaluator) IgnoredNamespaces() []string { return e.options.IgnoredNamespaces }

// Bindings lists what is enforced at admission, in the order in which it runs.
func (e *Evaluator) Bindings(ctx context.Context) []Binding {
	var bindings []Binding
	for _, l := range e.currentChain(ctx).links {
		if l.actionAt(e.options.Point) != "" {
			bindings = append(bindings, l.Binding)
		}
	}
	return bindings
}

func (e *Evaluator) currentChain(ctx context.Context) *chain {
	set := e.options.Policies(ctx)
	c := e.chain.Load()
	if c == nil || c.set != set {
		c = newChain(set, e.steps)
		e.chain.Store(c)
	}
	return c
}

// Mutate runs the mutators on an AdmissionReview. It fails only if the body is not one.
func (e *Evaluator) Mutate(ctx context.Context, body []byte) (*Decision, error) {
	return e.decide(ctx, Mutate, body)
}

// Validate runs the validators on an AdmissionReview. It fails only if the body is not one.
func (e *Evaluator) Validate(ctx context.Context, body []byte) (*Decision, error) {
	return e.decide(ctx, Validate, body)
}

func (e *Evaluator) decide(ctx context.Context, phase Phase, body []byte) (*Decision, error) {
	started := time.Now()
	r, err := review.Parse(body)
	if err != nil {
		return nil, err
	}
	defer r.Release()
	return e.decideParsed(ctx, phase, r, started), nil
}

func (e *Evaluator) decideParsed(ctx context.Context, phase Phase, r *review.Review, started time.Time) *Decision {
	j := e.newJudge(ctx, e.options.Point, e.options.Cluster)
	j.dryRun = e.options.Shadow
	judged := r
	if e.options.Shadow && phase == Validate {
		// The mutators' patch was withheld, but the verdict should be the one that enforcing would give.
		judged = j.run(ctx, Mutate, r).request.review
	}
	p := j.runWithHooks(ctx, phase, judged)
	decision := p.decision
	decision.Shadow = e.options.Shadow
	decision.Microseconds = time.Since(started).Microseconds()

	e.metrics.observe(decision, time.Since(started))
	shown := decision.masked()
	e.recent.add(shown)
	e.options.DecisionLog.write(shown, judged, e.options.Log)
	return decision
}

func (e *Evaluator) ignores(request *match.Request) bool {
	namespace := request.EffectiveNamespace()
	return namespace != "" && match.AnyGlob(e.options.IgnoredNamespaces, namespace)
}
