package rego

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"postern.dev/postern/policies"
)

const (
	// maxHeld is how many of the ways in which one rule held are kept, and maxHelpers how many rules behind one expression.
	maxHeld, maxHelpers = 10, 8
	// maxDepth is how far an explanation follows rules into the rules that they call.
	maxDepth = 3
)

// A ruleTracer follows an evaluation. For each rule it keeps the ways in which the rule held,
// or else the expression at which it got furthest.
type ruleTracer struct {
	compiler *ast.Compiler
	// byQuery has the run of each of OPA's queries that is a rule's body, and callers the run that any query is within.
	byQuery, callers map[uint64]*ruleRun
	top              []*ruleRun
}

// A ruleRun is one evaluation of one rule.
type ruleRun struct {
	rule *ast.Rule
	// current is the index of the expression that is being evaluated, and helpers are the runs that each has caused.
	current int
	helpers map[int][]*ruleRun

	held []proof
	// failed is the first failure of the last expression that was reached.
	failed   *sighting
	failedAt int
}

// A proof is one way in which a rule held.
type proof struct {
	// member is what it added, if the rule defines a set.
	member *ast.Term
	body   []sighting
}

// A sighting is an expression as its author wrote it, at one moment.
type sighting struct {
	expr     *ast.Expr
	readings []reading
	helpers  []*ruleRun
	// member is what the expression looks up in the set that its helpers define, or nil.
	member *ast.Term
	// undefined is set if the expression failed because a part of it has no value.
	undefined bool
}

func newRuleTracer(compiler *ast.Compiler) *ruleTracer {
	return &ruleTracer{compiler: compiler, byQuery: map[uint64]*ruleRun{}, callers: map[uint64]*ruleRun{}}
}

func (*ruleTracer) Enabled() bool               { return true }
func (*ruleTracer) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (t *ruleTracer) TraceEvent(event topdown.Event) {
	if _, known := t.callers[event.QueryID]; !known {
		t.enter(event)
	}
	run := t.byQuery[event.QueryID]
	if run == nil {
		return
	}
	expr, _ := event.Node.(*ast.Expr)
	index := slices.Index(run.rule.Body, expr)
	switch {
	case event.Op == topdown.ExitOp && len(run.held) < maxHeld:
		run.held = append(run.held, t.prove(run, &event))
	case index < 0:
	case event.Op == topdown.EvalOp:
		run.current = index
		delete(run.helpers, index)
	case event.Op == topdown.RedoOp:
		run.current = index
	case event.Op == topdown.FailOp && (run.failed == nil || index > run.failedAt):
		run.failed, run.failedAt = new(t.sight(run, index, &event)), index
	}
}

func (t *ruleTracer) enter(event topdown.Event) {
	caller := t.callers[event.ParentID]
	rule, isRule := event.Node.(*ast.Rule)
	if !isRule {
		t.callers[event.QueryID] = caller
		return
	}
	run := &ruleRun{rule: rule, helpers: map[int][]*ruleRun{}}
	t.byQuery[event.QueryID], t.callers[event.QueryID] = run, run
	if caller == nil {
		t.top = append(t.top, run)
		return
	}
	caller.addHelper(run)
}

// addHelper makes room by dropping a run that failed, since the new one may be the one that holds.
func (r *ruleRun) addHelper(run *ruleRun) {
	helpers := r.helpers[r.current]
	if len(helpers) < maxHelpers {
		r.helpers[r.current] = append(helpers, run)
		return
	}
	if i := slices.IndexFunc(helpers, func(helper *ruleRun) bool { return len(helper.held) == 0 }); i >= 0 {
		r.helpers[r.current] = append(slices.Delete(helpers, i, i+1), run)
	}
}

func (t *ruleTracer) prove(run *ruleRun, event *topdown.Event) (held proof) {
	if key := run.rule.Head.Key; key != nil {
		held.member = event.Plug(key)
	}
	for i, expr := range run.rule.Body {
		if !expr.Generated && !isPrint(expr) && textOf(expr.Location) != textOf(run.rule.Location) {
			held.body = append(held.body, t.sight(run, i, event))
		}
	}
	return held
}

// sight takes an expression together with those that the compiler made of its parts, which stand just before it.
func (t *ruleTracer) sight(run *ruleRun, index int, event *topdown.Event) sighting {
	body := run.rule.Body
	first, written := index, index
	for first > 0 && body[first-1].Generated {
		first--
	}
	if next := slices.IndexFunc(body[index:], func(expr *ast.Expr) bool { return !expr.Generated }); next >= 0 {
		written += next
	}

	seen := sighting{expr: body[written], undefined: body[index].Generated}
	for _, expr := range body[first : index+1] {
		seen.readings = append(seen.readings, readingsOf(expr, event, t.compiler.RewrittenVars)...)
	}
	if member := memberIn(body[index], t.compiler); member != nil {
		seen.member = event.Plug(member)
	}
	if seen.member != nil || isTest(body[index], t.compiler) {
		seen.helpers = slices.Clone(run.helpers[index])
	}
	return seen
}

// memberIn gives x of an expression set[x], where rules define the set. Otherwise it gives nil.
func memberIn(expr *ast.Expr, compiler *ast.Compiler) *ast.Term {
	term, isTerm := expr.Terms.(*ast.Term)
	if !isTerm {
		return nil
	}
	ref, _ := term.Value.(ast.Ref)
	if len(ref) < 2 {
		return nil
	}
	rules := compiler.GetRulesExact(ref[:len(ref)-1])
	if len(rules) == 0 || rules[0].Head.RuleKind() != ast.MultiValue {
		return nil
	}
	return ref[len(ref)-1]
}

func isPrint(expr *ast.Expr) bool {
	return expr.IsCall() && expr.Operator().Equal(ast.InternalPrint.Ref())
}

// isTest reports whether an expression only asks if a rule or a function holds. The rules that merely supply values are not followed.
func isTest(expr *ast.Expr, compiler *ast.Compiler) bool {
	if term, isTerm := expr.Terms.(*ast.Term); isTerm {
		ref, isRef := term.Value.(ast.Ref)
		return !isRef || len(compiler.GetRulesExact(ref)) > 0
	}
	return !expr.IsCall() || !expr.IsEquality() && len(expr.Operands()) == compiler.GetArity(expr.Operator())
}

// explain gives an expression for each way in which a top rule held, and one for each that did not.
func (t *ruleTracer) explain(read func(reading) string) []policies.Expression {
	return explainRuns(t.top, read, maxDepth)
}

func explainRuns(runs []*ruleRun, read func(reading) string, depth int) []policies.Expression {
	var explained []policies.Expression
	for _, run := range runs {
		for _, held := range run.held {
			head := expressionAt(run.rule.Head.Location, "true")
			for _, seen := range held.body {
				head.Because = append(head.Because, seen.explain("true", read, depth))
			}
			explained = append(explained, head)
		}
		if len(run.held) == 0 && run.failed != nil {
			head := expressionAt(run.rule.Head.Location, "false")
			head.Because = append(head.Because, run.failed.explain("false", read, depth))
			explained = append(explained, head)
		}
	}
	return explained
}

func (s sighting) explain(result string, read func(reading) string, depth int) policies.Expression {
	if s.undefined {
		result = undefined
	}
	explained := expressionAt(s.expr.Location, result)
	for _, r := range s.readings {
		// A constant says nothing, and the compiler gives some of its own terms the text of the whole expression.
		if value := read(r); value != r.name && (r.name != explained.Text || value != "true") {
			explained.See(r.name, value)
		}
	}
	if depth > 1 {
		explained.Because = explainRuns(s.deciders(), read, depth-1)
	}
	return explained
}

// deciders gives the one helper that held, or else all that failed. Of a set, only the member that was looked up counts.
func (s sighting) deciders() (failed []*ruleRun) {
	for _, run := range s.helpers {
		for _, held := range run.held {
			if s.member == nil || s.member.Equal(held.member) {
				return []*ruleRun{{rule: run.rule, held: []proof{held}}}
			}
		}
		if len(run.held) == 0 {
			failed = append(failed, run)
		}
	}
	return failed
}

func expressionAt(at *ast.Location, result string) policies.Expression {
	place := placeOf(at)
	return policies.Expression{File: place.File, Line: place.Line, Text: textOf(at), Result: result}
}

func textOf(at *ast.Location) string {
	if at == nil {
		return ""
	}
	return strings.Join(strings.Fields(string(at.Text)), " ")
}
