package rego

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/topdown/print"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego/internal/reads"
)

// maxOutput bounds the lines that one run prints, and the events of its trace.
const maxOutput = 5000

// observe evaluates the program once more, for a trace. The verdict never comes from this run,
// so a policy that is being explained does what it does at admission.
func (p *Program) observe(ctx context.Context, request *policies.Request, trace *policies.Trace) {
	json, err := p.input(ctx, request)
	if err != nil {
		return // the run that counts meets the same error
	}
	observed := *p
	if trace.Print {
		compiler, err := p.withPrint()
		if err != nil {
			trace.Printed = append(trace.Printed, "print is not available: "+err.Error())
		} else {
			observed.compiler = compiler
		}
	}
	if p.usesInventory {
		observed.view = p.newView(reads.Reachable(observed.compiler, p.refs()...), reads.Whole())
	}

	guard := newGuard(ctx, p.engine.settings.Limits)
	store := &store{program: &observed, request: request, guard: guard}
	whole := p.withParameters(input{request, json}.whole())
	newQuery := func(body ast.Body) *topdown.Query { return observed.newQuery(body, store).WithInput(whole) }
	for _, q := range p.queries {
		rules, events := newRuleTracer(observed.compiler), new(eventTracer)
		query := newQuery(q.body).WithPrintHook(printer{trace})
		if trace.Coverage != nil {
			query.WithQueryTracer(coverageTracer{trace.Coverage})
		}
		if trace.Steps {
			query.WithQueryTracer(events)
		}
		if trace.Explain {
			// The index would skip a rule without saying which of its expressions is false.
			query.WithQueryTracer(rules).WithIndexing(false)
		}
		err := query.Iter(ctx, func(topdown.QueryResult) error { return nil })

		for _, expression := range rules.explain(func(r reading) string { return r.value(ctx, newQuery) }) {
			trace.Add(expression)
		}
		trace.EngineTrace = append(trace.EngineTrace, events.lines()...)
		if err != nil && trace.Explain {
			message := "error: " + evaluationError(cmp.Or(guard.stopped, err)).Error()
			trace.Add(policies.Expression{Text: q.rule, Result: message})
		}
	}
}

// A printer keeps what a policy prints.
type printer struct{ trace *policies.Trace }

func (p printer) Print(at print.Context, text string) error {
	if len(p.trace.Printed) < maxOutput {
		p.trace.Printed = append(p.trace.Printed, position(at.Location)+text)
	}
	return nil
}

// An eventTracer keeps OPA's trace, as opa eval --explain full shows it.
type eventTracer struct {
	events  []*topdown.Event
	omitted int
}

func (*eventTracer) Enabled() bool               { return true }
func (*eventTracer) Config() topdown.TraceConfig { return topdown.TraceConfig{PlugLocalVars: true} }

func (t *eventTracer) TraceEvent(event topdown.Event) {
	if len(t.events) < maxOutput {
		t.events = append(t.events, &event)
	} else {
		t.omitted++
	}
}

func (t *eventTracer) lines() []string {
	if len(t.events) == 0 {
		return nil
	}
	var text strings.Builder
	topdown.PrettyTraceWithLocation(&text, t.events)
	if t.omitted > 0 {
		fmt.Fprintf(&text, "and %d more\n", t.omitted)
	}
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
}

// A coverageTracer counts as OPA does: an expression once it is evaluated, and a rule's head once the rule holds.
type coverageTracer struct{ coverage *policies.Coverage }

func (coverageTracer) Enabled() bool               { return true }
func (coverageTracer) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (t coverageTracer) TraceEvent(event topdown.Event) {
	switch node := event.Node.(type) {
	case *ast.Rule:
		if event.Op == topdown.ExitOp {
			t.coverage.Reach(placeOf(node.Head.Location))
		}
	case *ast.Expr:
		if event.Op == topdown.EvalOp {
			t.coverage.Reach(placeOf(node.Location))
		}
	}
}

func placeOf(at *ast.Location) policies.Place {
	if at == nil {
		return policies.Place{}
	}
	return policies.Place{File: at.File, Line: at.Row, Column: at.Col}
}

// Places lists the rules and expressions of every module that was compiled with the program.
func (p *Program) Places() []policies.Place { return placesIn(p.compiler) }

func placesIn(compiler *ast.Compiler) []policies.Place {
	var places []policies.Place
	add := func(at *ast.Location) {
		if at != nil && at.File != "" {
			places = append(places, placeOf(at))
		}
	}
	for _, module := range compiler.Modules {
		ast.WalkRules(module, func(rule *ast.Rule) bool {
			add(rule.Head.Location)
			ast.WalkExprs(rule.Body, func(expr *ast.Expr) bool {
				if !expr.Generated {
					add(expr.Location)
				}
				return false
			})
			return false
		})
	}
	return places
}
