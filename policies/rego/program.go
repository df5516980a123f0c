package rego

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/topdown"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego/internal/reads"
)

// The rules that Postern evaluates.
const (
	denyRule      = "deny"
	warnRule      = "warn"
	patchRule     = "patch"
	violationRule = "violation"
)

const resultVar = ast.Var("result")

// A Program is the rules that one policy evaluates in one phase.
type Program struct {
	engine   *Engine
	compiler *ast.Compiler
	// withPrint compiles the same source again, keeping the calls to print that compiler has dropped.
	withPrint func() (*ast.Compiler, error)
	data      ast.Object
	queries   []query
	input     InputFunc
	// parameters are a template's, and nil for a package.
	parameters *ast.Term
	// conftest is set if the input is the object alone, and the rules are conftest's.
	conftest bool
	// combined is set if conftest's rules get all objects at once.
	combined bool

	reads         *reads.Shape
	reach         reads.Reach
	memo          *memo
	usesInventory bool
	view          inventoryView
	needs         []policies.Need
	collections   map[string]policies.Need // what is read from data.kubernetes, by plural
}

type query struct {
	rule string
	ref  ast.Ref
	body ast.Body
	// helper is set for a rule that has one of conftest's names, but is a constant or serves other rules.
	helper bool
}

// newProgram gives a program with no rules yet.
func (e *Engine) newProgram(compile func(withPrint bool) (*ast.Compiler, error), data ast.Object) (*Program, error) {
	compiler, err := compile(false)
	withPrint := sync.OnceValues(func() (*ast.Compiler, error) { return compile(true) })
	return &Program{engine: e, compiler: compiler, withPrint: withPrint, data: data, input: wholeReview}, err
}

// Needs lists the kinds that the program reads from the cluster.
func (p *Program) Needs() []policies.Need { return p.needs }

// Reads reports whether the program can read anything of one member of its input.
func (p *Program) Reads(member string) bool { return p.reads.Reaches(member) }

// withRules derives the program for those of the rules that a package defines, or nil if there are none.
func (p *Program) withRules(pkg *ast.Package, rules ...string) *Program {
	derived := *p
	for _, rule := range rules {
		if defines(p.compiler, pkg, rule) {
			ref := pkg.Path.Append(ast.StringTerm(rule))
			expr := ast.Equality.Expr(ast.NewTerm(ref), ast.NewTerm(resultVar)).SetLocation(pkg.Location)
			derived.queries = append(derived.queries, query{rule: rule, ref: ref, body: ast.NewBody(expr)})
		}
	}
	if len(derived.queries) == 0 {
		return nil
	}
	return &derived
}

func (p *Program) isTemplate() bool { return p.parameters != nil }

func (p *Program) mutates() bool { return p.queries[0].rule == patchRule }

// onlyWarns also knows conftest's names, such as warn_latest.
func (p *Program) onlyWarns() bool {
	return !slices.ContainsFunc(p.queries, func(q query) bool { return !strings.HasPrefix(q.rule, warnRule) })
}

// isStrict reports whether a built-in's error is the policy's. Gatekeeper and conftest let it pass as undefined, which fails open.
func (p *Program) isStrict() bool { return !p.isTemplate() && !p.conftest }

func (p *Program) refs() []ast.Ref {
	refs := make([]ast.Ref, len(p.queries))
	for i, q := range p.queries {
		refs[i] = q.ref
	}
	return refs
}

// analyze works out what the program reads of its input, and what else it depends on.
func (p *Program) analyze() {
	p.reach = reads.Reachable(p.compiler, p.refs()...)
	p.analyzeReads()
}

// analyzeReads is the part of analyze that depends on a template's parameters.
func (p *Program) analyzeReads() {
	q := reads.Query{Compiler: p.compiler, Rules: p.refs()}
	if p.isTemplate() {
		q.Under, q.Constants = "review", map[string]*ast.Term{"parameters": p.parameters}
	}
	p.reads = reads.Analyze(q)
	p.memo = p.engine.memoBudget.newMemo()
}

// Run judges a request.
func (p *Program) Run(ctx context.Context, request *policies.Request) (policies.Result, error) {
	if p.usesInventory {
		return p.runOnListings(ctx, request)
	}
	return p.run(ctx, request)
}

func (p *Program) run(ctx context.Context, request *policies.Request) (policies.Result, error) {
	if p.mutates() && !request.CanPatch() {
		return policies.Result{}, nil
	}
	if trace := policies.TraceOf(ctx); trace != nil {
		p.observe(ctx, request, trace)
	}
	found, err := p.outcome(ctx, request)
	if err != nil || len(found.patch) == 0 {
		return policies.Result{Findings: found.findings}, err
	}
	edited := request.Copy("object")
	return policies.Result{Object: edited}, found.patch.apply(edited)
}

// evaluate gives each query's value, which is nil if it is undefined. It drives OPA's
// evaluator directly, since the rego package would start a goroutine for each query.
// Each query starts with an empty cache: what OPA leaves in one holds only for the query that left it.
func (p *Program) evaluate(ctx context.Context, request *policies.Request, input *ast.Term, how mode) ([]ast.Value, error) {
	input = p.withParameters(input)
	guard := newGuard(ctx, how.limits(p.engine.settings.Limits))
	store := &store{program: p, request: request, guard: guard}

	values := make([]ast.Value, len(p.queries))
	for i, q := range p.queries {
		err := p.newQuery(q.body, store).
			WithInput(input).
			WithEarlyExit(how == usual).
			WithIndexing(how != everyRule).
			Iter(ctx, func(bindings topdown.QueryResult) error {
				values[i] = bindings[resultVar].Value
				return nil
			})
		if guard.stopped != nil {
			return nil, guard.stopped
		}
		if err != nil {
			return nil, evaluationError(err)
		}
	}
	return values, nil
}

func (p *Program) newQuery(body ast.Body, store *store) *topdown.Query {
	return topdown.NewQuery(body).
		WithCompiler(p.compiler).
		WithStore(store).
		WithBuiltins(p.builtins(store.guard)).
		WithTime(store.request.Now).
		WithCancel(store.guard).
		WithMetrics(metrics.NoOp()).
		WithStrictBuiltinErrors(p.isStrict())
}

// withParameters gives a template's input for a review. Any other program's is the review itself.
func (p *Program) withParameters(review *ast.Term) *ast.Term {
	if !p.isTemplate() {
		return review
	}
	return ast.ObjectTerm(ast.Item(ast.InternedTerm("review"), review), ast.Item(ast.InternedTerm("parameters"), p.parameters))
}

func (p *Program) decode(values []ast.Value) (result outcome, err error) {
	if p.conftest {
		return p.decodeConftest(values)
	}
	for i, q := range p.queries {
		if err := result.add(q.rule, values[i]); err != nil {
			return outcome{}, fmt.Errorf("%s: %w", q.rule, err)
		}
	}
	return result, nil
}

func evaluationError(err error) error {
	if failure, ok := errors.AsType[*topdown.Error](err); ok {
		// After its first line, a conflict quotes the values, which may be most of the object.
		message, _, _ := strings.Cut(failure.Message, "\n")
		return fmt.Errorf("%s%s", position(failure.Location), strings.TrimSuffix(message, ":"))
	}
	return err
}
