package cel

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	celgo "github.com/google/cel-go/cel"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

// A randomPolicy is compiled from random variables and conditions, less those that fail the type check.
type randomPolicy struct {
	conditions  []*Expression
	validations Validations
}

func newRandomPolicy(t *testing.T, settings policies.Settings, variables, conditions []string) (p randomPolicy) {
	c := newCompiler(t, withBind, settings, variables...)
	if c.Err() != nil {
		return p
	}
	for _, text := range conditions {
		if condition := c.Expression("", text, celgo.BoolType); condition != nil {
			p.conditions = append(p.conditions, condition)
			p.validations.list = append(p.validations.list, validation{condition: condition, message: text})
			p.validations.together = c.newMemo(p.conditions...)
		}
	}
	return p
}

// judge runs the conditions one by one, and then as validations. The order of a map's keys moves costs and errors,
// so those are told only if exact is set.
func (p randomPolicy) judge(ctx context.Context, request *policies.Request, params any, exact bool) (results []string) {
	tell := func(verdict, detail any) {
		if !exact {
			detail = ""
		}
		results = append(results, fmt.Sprint(verdict, " ", detail))
	}
	e := NewEvaluation(ctx, request, Bindings{"params": params})
	for _, condition := range p.conditions {
		value, err := e.Eval(condition)
		tell(fmt.Sprint("value ", value), []any{err, e.spent})
	}
	e = NewEvaluation(ctx, request, Bindings{"params": params})
	for _, finding := range e.Validate(p.validations) {
		tell(finding.Error, finding.Message)
	}
	tell("spent", e.spent)
	return results
}

// A randomSet is two policies with the same variables, so that the second can use what the first has evaluated.
type randomSet [2]randomPolicy

func newRandomSet(t *testing.T, settings policies.Settings, variables, conditions []string) randomSet {
	return randomSet{newRandomPolicy(t, settings, variables, conditions[:1]), newRandomPolicy(t, settings, variables, conditions[1:])}
}

func (s randomSet) judge(t *testing.T, r randomReview, exact bool) []string {
	request := must.Get(policies.ParseReview(r.text))(t)
	return slices.Concat(s[0].judge(t.Context(), request, r.params, exact), s[1].judge(t.Context(), request, r.params, exact))
}

type randomReview struct {
	text   []byte
	params map[string]any
}

// reviews each differ a little from the one before.
func (g *generator) reviews(t *testing.T, count int) []randomReview {
	reviews := make([]randomReview, count)
	object, old, params := g.object(3), g.object(2), g.object(2)
	for i := range reviews {
		object = g.edited(object, 3)
		switch g.IntN(8) {
		case 0:
			params = g.edited(params, 2)
		case 1:
			old = g.edited(old, 2)
		}
		text := must.Get(json.Marshal(map[string]any{"request": map[string]any{"object": object, "oldObject": old}}))(t)
		reviews[i] = randomReview{text, params}
	}
	return reviews
}

func TestShortcutsChangeNoValueAndNoCost(t *testing.T) {
	t.Parallel()
	var decided, keys int
	cache := new(policies.CompileCache)
	for seed := range *randomPolicies {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		variables, conditions := g.variables(), []string{g.expand("C", 3), g.expand("C", 3), g.expand("C", 2)}
		quick := newRandomSet(t, policies.Settings{CompileCache: cache}, variables, conditions)
		plain := newRandomSet(t, policies.Settings{NoShortcuts: true}, variables, conditions)

		for _, review := range g.reviews(t, 50) {
			got, want := quick.judge(t, review, !g.loopsOverMaps), plain.judge(t, review, !g.loopsOverMaps)
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d: %q\nwith %q\non %s and %v\ngot  %q\nwant %q", seed, conditions, variables, review.text, review.params, got, want)
			}
			for _, result := range want {
				if strings.HasPrefix(result, "value true") || strings.HasPrefix(result, "value false") {
					decided++
				}
			}
		}
		for _, condition := range slices.Concat(quick[0].conditions, quick[1].conditions) {
			keys += memoSize(condition)
		}
		if slices.ContainsFunc(plain[1].conditions, func(condition *Expression) bool { return condition.memo != nil }) {
			t.Fatal("a condition has a memo with shortcuts off")
		}
	}
	if keys < decided/10 || keys > decided/2 {
		t.Errorf("%d results had %d keys, which tests little", decided, keys)
	}
}

func TestReviewsAtTheSameTimeGetThePlainResults(t *testing.T) {
	t.Parallel()
	variables := []string{"object.l + oldObject.l", "object.l.filter(x, has(x.a))"}
	conditions := []string{"size(variables.v1) > 0", "variables.v0.all(x, x.a != params.a)", "variables.v1.exists(x, x.a == 1)"}
	check := &policies.SelfCheck{OneIn: 10, Report: func(string, string, bool) {}}
	quick := newRandomSet(t, policies.Settings{SelfCheck: check}, variables, conditions)
	plain := newRandomSet(t, policies.Settings{NoShortcuts: true}, variables, conditions)
	reviews := (&generator{Rand: rand.New(rand.NewPCG(1, 0))}).reviews(t, 100)

	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for _, review := range reviews {
				if got, want := quick.judge(t, review, true), plain.judge(t, review, true); !slices.Equal(got, want) {
					t.Errorf("on %s\ngot  %q\nwant %q", review.text, got, want)
				}
			}
		})
	}
	clients.Wait()
	if check.Failed() || memoSize(quick[1].conditions[1]) == 0 {
		t.Errorf("the memo has %d results, and a mismatch is %t", memoSize(quick[1].conditions[1]), check.Failed())
	}
}
