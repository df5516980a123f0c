package rego

import (
	"fmt"
	"testing"
	"time"
)

// These tests are for the places where OPA's own savings (its caches, its index, and stopping early) show in a result.

// A call that binds a function's output leaves the value of its else branch in OPA's cache.
func TestNoVerdictDependsOnAnEarlierCallOfAFunction(t *testing.T) {
	t.Parallel()
	set := mustCompile(t, map[string]string{
		"lib.rego": "package lib\n" + `tier(ns) := "prod" if startswith(ns, "prod") else := "dev"`,
		"a.rego":   "package a\n" + `warn contains "a dev namespace" if data.lib.tier(input.request.namespace, "dev")`,
		"b.rego":   "package b\n" + `deny contains "no" if { data.lib.tier(input.request.namespace) == "prod"; input.request.object.pid }`,
	})
	plain := plainEvaluator{}
	plain.agree(t, set, map[string]any{"namespace": "prod-1", "object": map[string]any{}}, "")
	plain.agree(t, set, map[string]any{"namespace": "prod-1", "object": map[string]any{"pid": true}}, "")
}

// Pruning would make the two members equal, and OPA would then answer the second call with what the first left in its cache.
func TestShortcutsAgreeWhereACallBindsItsOutput(t *testing.T) {
	t.Parallel()
	list := []any{map[string]any{"live": true, "name": "a"}, map[string]any{"live": true, "name": "b"}}
	for _, rules := range []string{
		`dev if tier(list[0], "dev")`,
		"tiers contains tier(list[0])\ndev if tiers.dev",
		"tiers contains tier(list[0])\ndev if { tiers[_]; false }\ndev if tiers.dev",
		"tiers contains tier(list[0])\nagain contains name if tiers[name]\ndev if again.dev",
		"tiers contains [tier(list[0]), 1]\ndev if tiers[[`dev`, _]]",
		"tiers contains {`is`: tier(list[0])}\ndev if { name := `dev`; tiers[{`is`: name}] }",
		"tiers[name] := 1 if tier(list[0], name)\ndev if tiers.dev",
		"tiers[k][name] := 1 if { k := `k`; tier(list[0], name) }\ndev if tiers.k.dev",
	} {
		source := `package p
list := input.request.object.list
tier(c) := "prod" if c.live else := "dev"
deny contains "no" if { [1 | dev]; tier(list[1]) == "prod" }
` + rules
		set := mustCompile(t, map[string]string{"p.rego": source})
		if (plainEvaluator{}).agree(t, set, map[string]any{"object": map[string]any{"list": list}}, rules) != 1 {
			t.Errorf("%s: the object was allowed", rules)
		}
	}
}

// OPA's index passes over a rule by a test that comes late in its body, and so over the error that would have come first.
func TestShortcutsAgreeWhereAnUnreachableTestHidesAnError(t *testing.T) {
	t.Parallel()
	for _, rules := range []string{
		`deny contains "found" if { to_number(first); none := []; none[_]; input.request.object.second == "a" }`,
		`deny contains "found" if { to_number(first); none := []; none[_]; x := input.request.object.second; startswith(x, "a") }`,
		`deny contains "found" if { x := input.request.object.second; to_number(first); none := []; none[_]; x == "a" }`,
		`deny contains "found" if { to_number(first); none := []; input.request.object.second = none[_] }`,
		"v := 1 if first == `a`\nv := 2 if first == `a`\ndeny contains `v` if v\ndeny contains `no` if { none := []; none[_]; input.a }",
		"v.a := 1\nv.a := 2\ndeny contains `v` if count(v) > 0\ndeny contains `no` if { none := []; none[_]; input.a }",
		"f(x) if { to_number(first); none := []; none[_]; x == `a` }\ndeny contains `found` if f(second)",
		"f([_]) := 2 if input.request.object.second == `a`\nf(_) := 1\nf(_) := 1 if to_number(first)\ndeny contains `x` if f([`s`, [1]][0])",
	} {
		judgePairs(t, rules, "b", "a", "1")
	}
}

// OPA compares a key that is looked up as soon as the body has a value for it, and goes on to the error only if they are equal.
func TestShortcutsAgreeWhereALookupHidesAnError(t *testing.T) {
	t.Parallel()
	const fails = "to_number(`x`); none := []; none[_]"
	for _, rules := range []string{
		"s contains y if { y = second; %s }\ndeny contains `x` if s.a",
		"s[y] := 1 if { y = second; %s }\ndeny contains `x` if s.a",
		"s contains [y, 1] if { y = `a`; %s }\ndeny contains `x` if s[[first, _]]",
	} {
		judgePairs(t, fmt.Sprintf(rules, fails), "b", "a")
	}
}

func TestARuleThatOPALeavesEarlyDoesNotRunOutOfTime(t *testing.T) {
	t.Parallel()
	set := mustCompile(t, map[string]string{"p.rego": `package p
all := {c | some c in input.request.object.list}
found if { all[_]; all[_]; all[_]; all[_]; all[_]; all[_] }
deny contains "found" if found`})
	firstValidator(set).engine.settings.Timeout = 5 * time.Second
	var list []any
	for i := range 100 {
		list = append(list, fmt.Sprint(i))
	}
	if (plainEvaluator{}).agree(t, set, map[string]any{"object": map[string]any{"list": list}}, "") != 1 {
		t.Error("the object was allowed")
	}
}

// OPA makes such a comprehension once, for every value that the outer variable could have.
func TestShortcutsAgreeWhereAComprehensionIsMadeForAllKeys(t *testing.T) {
	t.Parallel()
	for _, rules := range []string{
		"deny contains `x` if { k := `a`; all := [n | k = [`a`, `b`][_]; n := to_number(first[k])]; all[0] > 0 }",
		"deny contains `x` if { k := first.a; all := {1 | k = second[_]; to_number(k)}; all[1] }",
	} {
		judgePairs(t, rules, map[string]any{"a": "1"}, map[string]any{"a": "1", "b": "2"}, map[string]any{"a": "1", "b": "x"})
	}
}

func TestShortcutsAgreeWhereTheIndexLooksInsideWhatShouldBeAString(t *testing.T) {
	t.Parallel()
	for _, rules := range []string{
		`deny contains "found" if startswith(input.request.object.first, "a")`,
		"fits(x) if endswith(x, `a`)\ndeny contains `found` if fits(first)",
	} {
		judgePairs(t, rules, []any{"b"}, []any{"a"}, map[string]any{"k": "b"}, map[string]any{"k": "a"})
	}
}

// OPA's index takes the last test of the first rule for one of the list, and so passes over a rule that would succeed.
func TestShortcutsAgreeWhereTheIndexIsWrong(t *testing.T) {
	t.Parallel()
	judgePairs(t, `deny contains "found" if { x := lower(first); x in input.request.object.second; x == "a" }
deny contains "never" if { none := []; none[_]; input.a }`, "a", []any{"a"})
}

func TestAProgramThatRemembersNothingMeetsTheErrorsThatOPADoes(t *testing.T) {
	t.Parallel()
	judgePairs(t, `deny contains "found" if { time.now_ns(); to_number(first); none := []; none[_]; input.request.object.second == "a" }`,
		"a", "b")
}
