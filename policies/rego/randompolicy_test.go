package rego

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/valyala/fastjson"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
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
			`some_of[k][j] := x.$F if x := o[k][j]`, "some_of.a := $P\nsome_of.b := $P", `some_of := [$P] if $P else := {$P}`,
			`some_of contains f(x) if some x in $P`, `some_of contains x if { x = $S; upper($P); none := []; none[_] }`},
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
		// This one sees so little that pruning makes most arguments equal.
		{"rank(x) := `a` if is_object(x) else := `b`\nranks contains rank($P)"},
	}
	sourceForms = []string{
		`x := $P`, `x := one`, `x := one.$F`, `some x in some_of`, `x := some_of[_].$F`, `x := f($P)`, `x := some_of[$C]`, `x := some_of[$P]`,
		`x := [y.$F | some y in some_of]`, `some x, _ in $P`, `x := count(some_of)`, `[x, _] := $P`, `{"a": x, "b": $C} = $P`,
		`x := f(some_of[_])`, `some_of[{"a": x, "b": "a"}]`, `walk($P, [_, x])`, `x := $"{$P}!"`, `x := $S`, `x := $S`, `x := tier($S)`,
		`x := lower($S)`, `k := $S; x := [upper(k) | k = o[_]]`,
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
		`$S == $S`, `x == $S`, `x != $S`, `$P[_] == $C`, `some $C in $P`, `startswith(x, "")`, `not endswith(x, "")`,
		`f(x, $C)`, `f($P, "b"); f(x) == "a"`, `is(x, false)`, `is(x) with input.request.object as x`,
	}
	// These are whole bodies that seldom fail, so that policies often call one function with equal arguments.
	callForms = []string{
		`tier($S) == "a"`, `tier($S) == "b"`, `tier($S, "a")`, `tier($S, "b")`, `not is($S)`, `is($S, false)`, `is($S) == true`,
		`[1 | ranks.b]; rank($P) == "a"`, `[1 | ranks[$C]]; rank($P) == "b"`,
	}
	// These are whole bodies too, and see little of a string, so that the memo often answers for one that it has not met.
	textForms = []string{
		`x := $S; x == $T`, `x := $S; x != $T`, `x := $S; startswith(x, $T)`, `x := $S; not endswith(x, $T)`, `x := $S; contains(x, $T)`,
		`x := $S; x in [$T, $T]`, `x := $S; strings.any_prefix_match(x, [$T, "ba"])`, `x := $S; x == o.t`, `x := $S; x != o.t`,
		`some x in [o.s, o.t]`, `some x in {o.s, o.t}; x != $T`, `some x in [o.s, o.t]; endswith(x, $T)`,
		`x := $S; to_number(x); none := []; none[_]; input.request.object.t == $T`,
		`x := $S; k := $T; [1 | k = [o.s, o.t][_]; upper(k); to_number(k)]`,
	}
	messageForms = []string{
		`"found"`, `sprintf("%v", [$S])`, `sprintf("%v", [x])`, `sprintf("%v", [x.$F])`, `sprintf("%v %v", [x.$F, $P])`,
		`{"msg": "found", "field": x.$F}`, `sprintf("%q", [$P])`, `sprintf("%3s", [$P])`, `sprintf("%v", [{x, $P}])`,
		`sprintf("%v", [{"a": [x, $P]}])`, `sprintf("%v%v", [$S, $S])`, `sprintf("%3s", [$S])`, `sprintf("%q", [$S])`, `$S`,
	}
	// A rule's form takes a message and a body.
	ruleForms = []string{
		"deny contains %s if {\n%s\n}", "deny contains %s if {\n%s\n}", "warn := [%s |\n%s\n]",
		"default warn := []\nwarn := [%s] if {\n%s\n}", "warn := {%s} if {\n%s\n} else := {\"otherwise\"}",
	}
	violationForms = []string{
		"violation contains {`msg`: %s} if {\n%s\n}", "violation contains {`msg`: %s, `details`: {}} if {\n%s\n}",
		"violation contains {`msg`: %s, `details`: $S} if {\n%s\n}",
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
import data.lib.rank
import data.lib.ranks
`

// A writer makes random Rego for one shape of input.
type writer struct {
	vocabulary
	// object is the reference to the object, and parameters that to a template's.
	object, parameters string
	// only is "calls" or "texts" for rules that have one of those whole bodies.
	only string
}

func (w writer) library() string {
	lines := []string{"package lib", "o := input.request.object"}
	for _, forms := range helperForms {
		lines = append(lines, pick(w.random, forms...))
	}
	return w.fill(strings.Join(lines, "\n") + "\n")
}

// rule fills in a form that takes a message and a body.
func (w writer) rule(form string) string {
	switch w.only {
	case "calls":
		return w.fill(fmt.Sprintf(form, `"called"`, pick(w.random, callForms...)))
	case "texts":
		message := pick(w.random, `"found"`, `sprintf("%v", [x])`, `sprintf("%q", [x])`, `sprintf("%v%v", [x, $S])`)
		return w.fill(fmt.Sprintf(form, message, pick(w.random, textForms...)))
	}
	body := []string{pick(w.random, sourceForms...)}
	for range pick(w.random, 1, 1, 2) {
		body = append(body, pick(w.random, conditionForms...))
	}
	return w.fill(fmt.Sprintf(form, pick(w.random, messageForms...), strings.Join(body, "\n")))
}

func (w writer) fill(text string) string {
	return placeholder.ReplaceAllStringFunc(strings.ReplaceAll(text, "input.request.object", w.object), w.fragment)
}

func (w writer) fragment(mark string) string {
	text := w.vocabulary.fragment(mark)
	if mark == "$S" {
		text = pick(w.random, text, text, "o.t")
	}
	switch path, isPath := strings.CutPrefix(text, "o."); {
	case isPath && w.random.IntN(2) == 0:
		return w.object + "." + path // OPA's index looks only at references that start with input
	case mark == "$T" && w.parameters != "" && w.random.IntN(2) == 0:
		return w.parameters + pick(w.random, ".text", ".list[_]", ".missing")
	}
	return text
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

// packages makes a library and three policies that share it, each for some kinds. Their parts may not fit together.
func (w writer) packages(shape string) (set *policies.Set, text string, err error) {
	files := map[string]string{"lib.rego": w.library()}
	for _, name := range []string{"first", "second", "third"} {
		kinds := pick(w.random, reviewKinds...) + ", " + pick(w.random, reviewKinds...)
		header := fmt.Sprintf("# METADATA\n# custom: {inputShape: %s, match: {kinds: [%s]}}\npackage %s", shape, kinds, name)
		files[name+".rego"] = header + libraryImports + w.rule(pick(w.random, ruleForms...)) + "\n"
	}
	set, err = compileFiles(files)
	return set, strings.Join(slices.Sorted(maps.Values(files)), "\n"), err
}

// constraints makes a template of two rules, and two constraints that give it different parameters.
func (w writer) constraints() (set *policies.Set, text string, err error) {
	rules := w.rule(pick(w.random, violationForms...)) + "\n" + w.rule(pick(w.random, violationForms...))
	sources := []Embedded{{Text: "package template" + libraryImports + rules}, {Text: w.library()}}
	template, err := NewEngine(policies.Settings{Limits: wideLimits}).CompileTemplate(document.Document{File: "t"}, sources, true)
	if err != nil {
		return nil, "", err
	}
	review := func(_ context.Context, request *policies.Request) (*fastjson.Value, error) {
		whole, err := request.JSON()
		return whole.Get("request"), err
	}
	set = new(policies.Set)
	for _, list := range [][]any{{}, {w.value(0), w.value(0)}} {
		parameters := map[string]any{"text": w.value(0), "list": list}
		program, err := template.Bind(parameters, review, nil)
		if err != nil {
			return nil, "", err
		}
		policy := &policies.Policy{Name: fmt.Sprint(parameters), Validator: program, Rules: match.Rules{{Kinds: reviewKinds}}}
		set.Policies = append(set.Policies, policy)
	}
	return set, sources[0].Text + "\n" + sources[1].Text, nil
}

// randomSet writes one set in four for conftest, and one in four for Gatekeeper.
func randomSet(v vocabulary) (set *policies.Set, text string, err error) {
	w := writer{vocabulary: v, object: "input.request.object", only: pick(v.random, "calls", "texts", "texts", "", "", "", "", "")}
	switch v.random.IntN(4) {
	case 0:
		w.object = "input"
		return w.packages("object")
	case 1:
		w.object, w.parameters = "input.review.object", "input.parameters"
		return w.constraints()
	}
	return w.packages("review")
}
