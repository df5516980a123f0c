package policies

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/topdown"

	"postern.dev/postern/policies/internal/reads"
)

// The rules that Postern evaluates.
const (
	denyRule      = "deny"
	warnRule      = "warn"
	patchRule     = "patch"
	violationRule = "violation"
)

const resultVar = ast.Var("result")

// A program is the rules that one policy evaluates in one phase.
type program struct {
	compiler  *ast.Compiler
	data      ast.Object
	functions *functionCache
	queries   []query
	// parameters are a constraint's, and nil for a package.
	parameters *ast.Term

	reads         *reads.Shape
	shows         bool // reads has parts that appear only in results
	exhaustive    bool // rules do not stop early, so that a result with no error holds for any order of a set
	volatile      bool // the result depends on the clock or on chance
	usesInventory bool
	needs         []Need
	collections   map[string]Need // what is read from data.kubernetes, by plural
}

type query struct {
	rule string
	ref  ast.Ref
	body ast.Body
}

// withRules derives the program for those of the rules that a package defines, or nil if there are none.
func (p *program) withRules(pkg *ast.Package, rules ...string) *program {
	derived := *p
	for _, rule := range rules {
		if defines(p.compiler, pkg, rule) {
			ref := pkg.Path.Append(ast.StringTerm(rule))
			expr := ast.Equality.Expr(ast.NewTerm(ref), ast.NewTerm(resultVar)).SetLocation(pkg.Location)
			derived.queries = append(derived.queries, query{rule, ref, ast.NewBody(expr)})
		}
	}
	if len(derived.queries) == 0 {
		return nil
	}
	return &derived
}

func (p *program) isTemplate() bool { return p.parameters != nil }

// repeatable reports whether the result depends on the input alone.
func (p *program) repeatable() bool { return !p.volatile && !p.usesInventory }

func (p *program) refs() []ast.Ref {
	refs := make([]ast.Ref, len(p.queries))
	for i, q := range p.queries {
		refs[i] = q.ref
	}
	return refs
}

// analyze works out what the program reads of the input and of the cluster.
func (p *program) analyze(declared []Need) error {
	q := reads.Query{Compiler: p.compiler, Rules: p.refs()}
	if p.isTemplate() {
		q.Under, q.Constants = "review", map[string]*ast.Term{"parameters": p.parameters}
	}
	p.reads = reads.Analyze(q)
	p.shows, p.exhaustive = p.reads.Shows(), p.reads.StopsInSet()

	reach := reads.Reachable(p.compiler, q.Rules...)
	p.volatile = reach.Volatile
	return p.findNeeds(reach.Data, declared)
}

func (p *program) run(ctx context.Context, in *Input) (Result, error) {
	document, err := in.document(ctx, p)
	if err != nil {
		return Result{}, err
	}
	result, err := p.recall(ctx, in, document)
	if err == nil || !p.exhaustive || wasStopped(err) {
		return result, err
	}
	// OPA may stop before it meets that error, which only the whole input can show.
	plain := *p
	plain.exhaustive = false
	values, err := plain.evaluate(ctx, in, reads.Whole().Term(document.json), newRuleCache(p.functions))
	if err != nil {
		return Result{}, err
	}
	return p.decode(values)
}

// recall evaluates only what the memo cannot answer.
func (p *program) recall(ctx context.Context, in *Input, document *inputDocument) (Result, error) {
	if !p.repeatable() {
		result, _, err := p.judge(ctx, in, document)
		return result, err
	}
	memo := in.set.memo
	known, place := memo.lookup(p, document.json)
	switch {
	case known == nil:
		result, empty, err := p.judge(ctx, in, document)
		if err == nil && empty {
			memo.storeNothing(place)
		} else if err == nil {
			memo.store(place, &memoEntry{result: result, blanks: place.blanks})
		}
		return result, err
	case known.blanks == place.blanks:
		return known.result, nil
	case known.stencil == nil:
		// This input is not the one that other policies see, so it shares no cache with them.
		values, err := p.evaluate(ctx, in, p.reads.Blanked(document.json, standIns()), newRuleCache(p.functions))
		if err != nil {
			return Result{}, err
		}
		known = &memoEntry{known.result, known.blanks, values}
		memo.store(place, known)
	}
	return p.decode(known.stencil.fill(place.blanks))
}

func (p *program) judge(ctx context.Context, in *Input, document *inputDocument) (result Result, empty bool, err error) {
	cache := in.takeCache(p)
	values, err := p.evaluate(ctx, in, document.term(p), cache)
	if err != nil {
		return Result{}, false, err
	}
	in.returnCache(p, cache)
	result, err = p.decode(values)
	return result, !slices.ContainsFunc(values, func(value ast.Value) bool { return !isEmpty(value) }), err
}

// evaluate gives each query's value, which is nil if it is undefined. It drives OPA's
// evaluator directly, since the rego package would start a goroutine for each query.
func (p *program) evaluate(ctx context.Context, in *Input, input *ast.Term, cache *ruleCache) ([]ast.Value, error) {
	if p.isTemplate() {
		input = ast.ObjectTerm(ast.Item(ast.InternedTerm("review"), input), ast.Item(ast.InternedTerm("parameters"), p.parameters))
	}
	guard := newGuard(ctx, in.set.limits)
	store := &store{program: p, input: in}

	values := make([]ast.Value, len(p.queries))
	for i, q := range p.queries {
		err := topdown.NewQuery(q.body).
			WithCompiler(p.compiler).
			WithStore(store).
			WithInput(input).
			WithTime(in.now).
			WithCancel(guard).
			WithMetrics(metrics.NoOp()).
			WithVirtualCache(cache).
			WithEarlyExit(!p.exhaustive).
			// Gatekeeper lets a built-in's error pass as undefined. For a deny rule that fails open.
			WithStrictBuiltinErrors(!p.isTemplate()).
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

func (p *program) decode(values []ast.Value) (result Result, err error) {
	for i, q := range p.queries {
		if err := result.add(q.rule, values[i]); err != nil {
			return Result{}, fmt.Errorf("%s: %w", q.rule, err)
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
