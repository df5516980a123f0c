package rego

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/policies"
)

// In these fragments $P is a path into the object, $S a path that often holds a scalar, $F a field,
// $C a constant, and $T one that is text.
var (
	helperForms = [][]string{
		{`some_of contains x if some x in $P`, "some_of contains x if x := $P[_]\nsome_of contains $P", `some_of := {x | some x in $P} | {$P}`,
			`some_of := array.concat([x | x := $P[_]], [$P])`, `some_of[x.$F] := x if some x in $P`, `some_of := {x.$F: x | some x in $P}`,
			`some_of := {[k, j]: x | k := ["a", "b"][_]; x := o[k][j]}`, `some_of[k] contains x if x := o[k][_]`,
			`some_of := object.union({"a": $P}, {k: x.$F | some k, x in $P})`, `some_of contains {"a": x, "b": k} if some k, x in $P`,
			`some_of[k][j] := x.$F if x := o[k][j]`, "some_of.a := $P\nsome_of.b := $P", `some_of := [$P] if $P else := {$P}`},
		{`one := $P`, "one := $P if $P\none := $P if not $P == $C", `one := $P if $P == $C else := $P`, "default one := {}\none := $P",
			`one := x if some x in $P`, "one := $P\none := $C if $P", `one := object.get(o, [$C, "a"], $P)`, `one := object.get(o, $P, o.$F)`,
			"one := sprintf(`%v`, [$S])\none := $C if $P", `one := sprintf("%v", [x.$F]) if some x in $P`,
			`one := $C if every y in $P { y.$F } else := $P if $P else := $C`, `one := y if { y := f($P) with data.lib.o.a as $P }`},
		{`f(x) := x.$F`, `f(x) := x[$C] if x.$F else := x`, "f(x) := x.$F if x.$F\nf(x) := x.$F", `f(x) := sprintf("%v", [x.$F])`,
			`f({"a": x}) := x`, `f([x, _]) := x`, `f(x) := y if some y in x`, `f(x) := upper(x)`, `f(x) := [x, $P]`, `f(x) := type_name(x)`,
			"default f(_) := $C\nf(x) := x.$F", `f(x) := "a" if x.$F else := "b"`, `f(x) := o[x]`,
			"f(x) := sprintf(`%v`, [x])\nf(x) := sprintf(`%v`, [$S]) if x.$F", `f(x) := sprintf("a%v", [y]) if some y in [x, $S]`},
		{`is(x) if x.$F`, "is(x) if x == $C\nis(x) if $P", `is(x) := x.$F`, `is(x) if not f(x)`, `is(x) if some $C in x`,
			"default is(_) := true\nis(x) := x.$F", `is(x) if every k, y in x { k != y }`, `is(x) := false if x.$F else := true`},
		// These depend on their argument alone.
		{`tier(x) := "a" if x == $C else := "b"`, "default tier(_) := \"b\"\ntier(x) := \"a\" if is_string(x)",
			`tier(x) := "b" if is_number(x) else := "a" if x != $C else := x`, "tier(x) := \"a\" if x != $C\ntier(x) := \"b\" if x == $C"},
	}
	sourceForms = []string{
		`x := $P`, `x := one`, `x := one.$F`, `some x in some_of`, `x := some_of[_].$F`, `x := f($P)`, `x := some_of[$C]`, `x := some_of[$P]`,
		`x := [y.$F | some y in some_of]`, `some x, _ in $P`, `x := count(some_of)`, `[x, _] := $P`, `{"a": x, "b": $C} = $P`,
		`x := f(some_of[_])`, `some_of[{"a": x, "b": "a"}]`, `walk($P, [_, x])`, `x := $"{$P}!"`, `x := $S`, `x := $S`, `x := tier($S)`,
		// Output arguments.
		`f($P, x)`, `f($P, [x, _])`, `tier($S, x)`, `object.get($P, $C, $P, x)`, `x := $C; tier($S, x)`,
		// Computed references.
		`x := o[$P]`, `x := data.lib[$C]`, `some k in ["one", "some_of"]; x := data.lib[k]`, `some k in ["a", "b"]; x := o[k][$S]`,
		`k := concat("", ["li", "b"]); x := data[k].one`, `x := o[tier($S)]`, `x := o[_].$F`,
		// With.
		`x := one with input.request.object.a as $P`, `x := one with data.lib.o as $P`, `x := f($P) with data.lib.f as tier`,
		`x := tier($S) with is_string as false`,
	}
	conditionForms = []string{
		`true`, `x`, `not x`, `x.$F`, `not x.$F`, `x == $C`, `x.$F != $C`, `x == $P`, `x != $P`, `count(x) > 1`, `is_object(x)`, `x in $P`,
		`f(x)`, `not f(x)`, `f(x) == $C`, `x[0]`, `some_of[x]`, `x > $C`, `{x, $P} == {x}`, `sprintf("%v", [x]) == "a"`,
		`not is(x)`, `not is(x); not is($P)`, `not is(x); is(x) != $C`, `not is($P); is(x)`,
		`every y in x { y.$F }`, `every k, y in some_of { k != x; is(y) }`, `every y in [x, $P] { some z in y; z != $C }`,
		`tier($S) == "a"`, `tier($S) == "b"`, `tier(x) != tier($S)`, `tier($S, "a")`, `tier($S, "b")`, `not tier(x, "b")`,
		`startswith(x, $T)`, `not endswith(x.$F, $T)`, `contains($S, $T)`, `strings.any_prefix_match(x, [$T, "ab"])`, `$C in x`,
		`not strings.any_suffix_match([x, $S], $T)`, `x in {$C, "ab"}`, `some p in ["a*", "ba"]; startswith(x, trim_suffix(p, "*"))`,
		`x.$F == $S`, `some y in $P; y != x`, `upper(x); none := []; none[_]; input.request.object.s == $C`,
		`f(x, $C)`, `f($P, "b"); f(x) == "a"`, `is(x, false)`, `is(x) with input.request.object as x`,
	}
	// These are whole bodies that seldom fail, so that policies often call one function with equal arguments.
	callForms = []string{
		`tier($S) == "a"`, `tier($S) == "b"`, `tier($S, "a")`, `tier($S, "b")`, `not is($S)`, `is($S, false)`, `is($S) == true`,
	}
	messageForms = []string{
		`"found"`, `sprintf("%v", [$S])`, `sprintf("%v", [x])`, `sprintf("%v", [x.$F])`, `sprintf("%v %v", [x.$F, $P])`,
		`{"msg": "found", "field": x.$F}`, `sprintf("%q", [$P])`, `sprintf("%3s", [$P])`, `sprintf("%v", [{x, $P}])`,
		`sprintf("%v", [{"a": [x, $P]}])`,
	}
	// A rule's form takes a message and a body.
	ruleForms = []string{
		"deny contains %s if {\n%s\n}", "deny contains %s if {\n%s\n}", "warn := [%s |\n%s\n]",
		"default warn := []\nwarn := [%s] if {\n%s\n}", "warn := {%s} if {\n%s\n} else := {\"otherwise\"}",
	}
	placeholder = regexp.MustCompile(`\$[PSFCT]`)
	reviewKinds = []string{"Pod", "ConfigMap", "Service"}
)

const libraryImports = `
import data.lib.o
import data.lib.one
import data.lib.some_of
import data.lib.f
import data.lib.is
import data.lib.tier
`

// randomFiles makes a library and three policies that share it, each for some kinds. Their parts may not fit together.
// One set in four is written for conftest, and one in six does nothing but call functions.
func randomFiles(v vocabulary) map[string]string {
	object, shape := "input.request.object", "review"
	if v.random.IntN(4) == 0 {
		object, shape = "input", "object"
	}
	library := []string{"package lib", "o := input.request.object"}
	for _, forms := range helperForms {
		library = append(library, pick(v.random, forms...))
	}
	files := map[string]string{"lib.rego": strings.Join(library, "\n") + "\n"}
	withCalls := v.random.IntN(6) == 0
	for _, name := range []string{"first", "second", "third"} {
		kinds := pick(v.random, reviewKinds...) + ", " + pick(v.random, reviewKinds...)
		body := pick(v.random, sourceForms...) + "\n" + pick(v.random, conditionForms...)
		rule := fmt.Sprintf(pick(v.random, ruleForms...), pick(v.random, messageForms...), body)
		if withCalls {
			rule = `deny contains "called" if ` + pick(v.random, callForms...)
		}
		header := fmt.Sprintf("# METADATA\n# custom: {inputShape: %s, match: {kinds: [%s]}}\npackage %s", shape, kinds, name)
		files[name+".rego"] = header + libraryImports + rule + "\n"
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		files[name] = placeholder.ReplaceAllStringFunc(strings.ReplaceAll(files[name], "input.request.object", object), v.fragment)
	}
	return files
}

func (v vocabulary) fragment(mark string) string {
	switch mark {
	case "$F":
		return pick(v.random, v.keys...)
	case "$C":
		return pick(v.random, `"a"`, `"b"`, `1`, `0`)
	case "$T":
		return pick(v.random, `"a"`, `"b"`, `"ab"`)
	case "$S":
		return "o.s"
	}
	return "o." + pick(v.random, v.keys...) + pick(v.random, "", "."+pick(v.random, v.keys...))
}

// agreeOnRandomSet takes one set through a sequence of reviews, each of which only the policies for its kind judge.
func agreeOnRandomSet(t *testing.T, source rand.Source, reviews int) (compiled bool, found int) {
	t.Helper()
	scalars := []any{"a", "b", "ab", "ba", json.Number("1"), json.Number("0"), true, false, nil}
	v := vocabulary{rand.New(source), []string{"a", "b", "c"}, scalars}
	files := randomFiles(v)
	set, err := compileFiles(files)
	if err != nil {
		return false, 0
	}
	text := strings.Join(slices.Sorted(maps.Values(files)), "\n")
	plain := plainEvaluator{}
	var object any
	for step := range reviews {
		object = v.edited(object, 3)
		if step%20 == 0 {
			object = map[string]any{"a": v.value(3), "b": v.value(3), "c": v.value(2), "s": v.value(0)}
		}
		kind := pick(v.random, reviewKinds...)
		routed := &policies.Set{Policies: slices.DeleteFunc(slices.Clone(set.Policies), func(policy *policies.Policy) bool {
			return !slices.Contains(policy.Rules[0].Kinds, kind)
		})}
		found += plain.agree(t, routed, map[string]any{"kind": map[string]any{"kind": kind}, "object": object}, text)
	}
	return true, found
}

func TestShortcutsAgreeOnRandomPolicies(t *testing.T) {
	t.Parallel()
	var compiled, found int
	const sets = 300
	for seed := range uint64(sets) {
		ok, findings := agreeOnRandomSet(t, rand.NewPCG(seed, 1), 60)
		if ok {
			compiled++
		}
		found += findings
	}
	t.Logf("%d of %d sets compiled, with %d findings", compiled, sets, found)
	if compiled < sets/2 || found < 5*compiled {
		t.Errorf("the test has grown weak: %d of %d sets compiled, with %d findings", compiled, sets, found)
	}
}

// choices makes each random choice of one byte, so that a small change by the fuzzer is a small change in the policies.
type choices struct {
	bytes []byte
	then  rand.Source
}

func (c *choices) Uint64() uint64 {
	if len(c.bytes) == 0 {
		return c.then.Uint64()
	}
	next := c.bytes[0]
	c.bytes = c.bytes[1:]
	return uint64(next) * 0x0101010101010101
}

func FuzzShortcuts(f *testing.F) {
	for seed := range uint64(8) {
		bytes := make([]byte, 64)
		_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(bytes) // it never fails
		f.Add(bytes, seed)
	}
	f.Fuzz(func(t *testing.T, bytes []byte, seed uint64) {
		agreeOnRandomSet(t, &choices{bytes, rand.NewPCG(seed, 1)}, 40)
	})
}
