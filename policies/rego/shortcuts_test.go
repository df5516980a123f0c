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
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

// These tests hold every shortcut (the pruned input, the memo and its result templates)
// to plain evaluation: OPA's rego package, on the whole input, with nothing kept.

type plainEvaluator map[*query]rego.PreparedEvalQuery

func (plain plainEvaluator) evaluate(t *testing.T, p *Program, request map[string]any) (result outcome, err error) {
	input := map[string]any{"request": request}
	if p.isTemplate() {
		parameters, _ := ast.JSON(p.parameters.Value)
		input = map[string]any{"review": request, "parameters": parameters}
	}
	for i := range p.queries {
		q := &p.queries[i]
		if _, prepared := plain[q]; !prepared {
			if plain[q], err = rego.New(rego.Query(q.ref.String()), rego.Compiler(p.compiler), rego.StrictBuiltinErrors(!p.isTemplate()),
				rego.GenerateJSON(func(term *ast.Term, _ *rego.EvalContext) (any, error) { return term.Value, nil }),
			).PrepareForEval(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		results, err := plain[q].Eval(t.Context(), rego.EvalInput(input))
		if err == nil && len(results) > 0 {
			err = result.add(q.rule, results[0].Expressions[0].Value.(ast.Value))
		}
		if err != nil {
			return outcome{}, err
		}
	}
	return result, nil
}

// agree judges a request by every policy of the set, both ways, and counts those that find something.
func (plain plainEvaluator) agree(t *testing.T, set *policies.Set, request map[string]any, context string) (found int) {
	t.Helper()
	body, err := json.Marshal(map[string]any{"request": request})
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := policies.ParseReview(body)
	if err != nil {
		t.Fatal(err)
	}
	defer parsed.Release()
	for _, policy := range set.Policies {
		for _, program := range []policies.Program{policy.Mutator, policy.Validator} {
			p, ok := program.(*Program)
			if !ok {
				continue
			}
			got, gotErr := p.outcome(t.Context(), parsed)
			want, wantErr := plain.evaluate(t, p, request)
			if diff := cmp.Diff(want, got, cmp.AllowUnexported(outcome{}, edit{}, segment{})); diff != "" || (gotErr == nil) != (wantErr == nil) {
				t.Fatalf("%s, which reads %s, differs on %s\nerror: got %v, want %v\n%s\n%s", policy.Name, p.reads, body, gotErr, wantErr, diff,
					context)
			}
			found += min(1, len(got.findings)+len(got.patch))
		}
	}
	return found
}

func compileFiles(files map[string]string) (*policies.Set, error) {
	var content policies.Content
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content.Modules = append(content.Modules, policies.Module{File: name, Path: name, Text: files[name]})
	}
	set, err := Dialect.Compile(content, policies.Settings{Limits: policies.Limits{Timeout: time.Minute, Memory: 1 << 30}})
	return &set, err
}

func mustCompile(t *testing.T, files map[string]string) *policies.Set {
	t.Helper()
	return must.Get(compileFiles(files))(t)
}

func firstValidator(set *policies.Set) *Program {
	for _, policy := range set.Policies {
		if policy.Validates() {
			return policy.Validator.(*Program)
		}
	}
	return set.Policies[0].Mutator.(*Program)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// A vocabulary is small, so that inputs often differ in just one place, which is what would expose an unsound key.
type vocabulary struct {
	random  *rand.Rand
	keys    []string
	scalars []any
}

func (v vocabulary) value(depth int) any {
	switch kind := v.random.IntN(8); {
	case depth == 0 || kind == 0:
		return pick(v.random, v.scalars...)
	case kind < 3:
		return []any{v.value(depth - 1), v.value(depth - 1)}[:v.random.IntN(3)]
	}
	object := map[string]any{}
	for range 4 {
		object[pick(v.random, v.keys...)] = v.value(depth - 1)
	}
	return object
}

// edited returns a copy that differs in one place.
func (v vocabulary) edited(value any, depth int) any {
	stop := v.random.IntN(7) == 0
	switch value := value.(type) {
	case map[string]any:
		copied := maps.Clone(value)
		if len(value) == 0 || stop {
			copied[pick(v.random, v.keys...)] = v.value(max(depth-1, 0))
		} else if key := pick(v.random, slices.Sorted(maps.Keys(value))...); v.random.IntN(12) == 0 {
			delete(copied, key)
		} else {
			copied[key] = v.edited(value[key], depth-1)
		}
		return copied
	case []any:
		if len(value) == 0 {
			break
		}
		copied, i := slices.Clone(value), v.random.IntN(len(value))
		if stop {
			return append(copied, value[i]) // equal members are what sets and conflicts turn on
		}
		copied[i] = v.edited(value[i], depth-1)
		return copied
	}
	return v.value(v.random.IntN(max(depth, 0) + 1))
}

// In these fragments $P is a path into the object, $F a field, and $C a constant.
var (
	helperForms = [][]string{
		{`some_of contains x if some x in $P`, "some_of contains x if x := $P[_]\nsome_of contains $P", `some_of := {x | some x in $P} | {$P}`,
			`some_of := array.concat([x | x := $P[_]], [$P])`, `some_of[x.$F] := x if some x in $P`, `some_of := {x.$F: x | some x in $P}`,
			`some_of := {[k, j]: x | k := ["a", "b"][_]; x := o[k][j]}`, `some_of[k] contains x if x := o[k][_]`,
			`some_of := object.union({"a": $P}, {k: x.$F | some k, x in $P})`, `some_of contains {"a": x, "b": k} if some k, x in $P`},
		{`one := $P`, "one := $P if $P\none := $P if not $P == $C", `one := $P if $P == $C else := $P`, "default one := {}\none := $P",
			`one := x if some x in $P`, "one := $P\none := $C if $P", `one := object.get(o, [$C, "a"], $P)`, `one := object.get(o, $P, o.$F)`},
		{`f(x) := x.$F`, `f(x) := x[$C] if x.$F else := x`, "f(x) := x.$F if x.$F\nf(x) := x.$F", `f(x) := sprintf("%v", [x.$F])`,
			`f({"a": x}) := x`, `f([x, _]) := x`, `f(x) := y if some y in x`, `f(x) := upper(x)`, `f(x) := [x, $P]`, `f(x) := type_name(x)`},
		{
			`is(x) if x.$F`, "is(x) if x == $C\nis(x) if $P", `is(x) := x.$F`, `is(x) if not f(x)`,
			`is(x) if some $C in x`, "default is(_) := true\nis(x) := x.$F",
		},
	}
	sourceForms = []string{
		`x := $P`, `x := one`, `x := one.$F`, `some x in some_of`, `x := some_of[_].$F`, `x := f($P)`, `x := some_of[$C]`, `x := some_of[$P]`,
		`x := [y.$F | some y in some_of]`, `some x, _ in $P`, `x := count(some_of)`, `[x, _] := $P`, `{"a": x, "b": $C} = $P`,
		`x := f(some_of[_])`,
		`some_of[{"a": x, "b": "a"}]`, `x := o[$P]`, `walk($P, [_, x])`, `x := one with input.request.object.a as $P`, `x := data.lib[$C]`,
		`x := $"{$P}!"`,
	}
	conditionForms = []string{
		`true`, `x`, `not x`, `x.$F`, `not x.$F`, `x == $C`, `x.$F != $C`, `x == $P`, `x != $P`, `count(x) > 1`, `is_object(x)`, `x in $P`,
		`f(x)`, `not f(x)`, `f(x) == $C`, `every y in x { y.$F }`, `x[0]`, `some_of[x]`, `x > $C`, `{x, $P} == {x}`, `sprintf("%v", [x]) == "a"`,
		`not is(x)`, `not is(x); not is($P)`, `not is(x); is(x) != $C`, `not is($P); is(x)`,
	}
	messageForms = []string{
		`"found"`, `sprintf("%v", [x])`, `sprintf("%v", [x.$F])`, `sprintf("%v %v", [x.$F, $P])`, `{"msg": "found", "field": x.$F}`,
		`sprintf("%q", [$P])`, `sprintf("%3s", [$P])`, `sprintf("%v", [{x, $P}])`, `sprintf("%v", [{"a": [x, $P]}])`,
	}
	placeholder = regexp.MustCompile(`\$[PFC]`)
)

// randomSet makes a library and two policies that share it. Their parts may not fit, so the set may not compile.
func randomSet(v vocabulary) (source string, set *policies.Set, err error) {
	library := []string{"package lib", "o := input.request.object"}
	for _, forms := range helperForms {
		library = append(library, pick(v.random, forms...))
	}
	files := map[string]string{"lib.rego": strings.Join(library, "\n") + "\n"}
	for _, name := range []string{"first", "second"} {
		files[name+".rego"] = fmt.Sprintf("package %s\n"+
			"import data.lib.o\nimport data.lib.one\nimport data.lib.some_of\nimport data.lib.f\nimport data.lib.is\n"+
			"deny contains %s if {\n%s\n%s\n}\n",
			name, pick(v.random, messageForms...), pick(v.random, sourceForms...), pick(v.random, conditionForms...))
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		files[name] = placeholder.ReplaceAllStringFunc(files[name], func(mark string) string {
			switch mark {
			case "$F":
				return pick(v.random, v.keys...)
			case "$C":
				return pick(v.random, `"a"`, `"b"`, `1`, `0`)
			}
			return "o." + pick(v.random, v.keys...) + pick(v.random, "", "."+pick(v.random, v.keys...))
		})
		source += files[name]
	}
	set, err = compileFiles(files)
	return source, set, err
}

func TestShortcutsAgreeOnRandomPolicies(t *testing.T) {
	t.Parallel()
	var compiled, found int
	const programs = 200
	for seed := range uint64(programs) {
		v := vocabulary{
			rand.New(rand.NewPCG(seed, 1)), []string{"a", "b", "c"}, []any{"a", "b", json.Number("1"), json.Number("0"), true, false, nil},
		}
		source, set, err := randomSet(v)
		if err != nil {
			continue
		}
		compiled++
		plain := plainEvaluator{}
		var object any
		for step := range 60 {
			object = v.edited(object, 3)
			if step%20 == 0 {
				object = map[string]any{"a": v.value(3), "b": v.value(3), "c": v.value(2)}
			}
			found += plain.agree(t, set, map[string]any{"object": object}, fmt.Sprintf("seed %d:\n%s", seed, source))
		}
	}
	if compiled < programs/2 || found < 5*compiled {
		t.Errorf("the test has grown weak: %d of %d sets compiled, with %d findings", compiled, programs, found)
	}
}

// Conflicts and tested messages are rare among random policies, so these get every pair of small members.
func TestShortcutsAgreeWhereUnreadFieldsStillMatter(t *testing.T) {
	t.Parallel()
	members := []any{
		map[string]any{"name": "a"}, map[string]any{"name": "a", "other": json.Number("1")},
		map[string]any{"name": "a", "other": json.Number("1.0")},
		map[string]any{"name": "a", "other": json.Number("2")}, map[string]any{"name": "b"}, map[string]any{"image": "x", "name": "b"}, "a", "b",
	}
	for _, rules := range []string{
		"named[c.name] := c if some c in list\ndeny contains name if some name, _ in named",
		"deny contains name if some name, _ in {c.name: c | some c in list}",
		"first := c if some c in list\ndeny contains first.name",
		"either(_) := list[0]\neither(_) := list[1]\ndeny contains either(1).name",
		"either := list[0]\neither := \"a\" if list[1].other\ndeny contains type_name(either)",
		"all contains c if some c in list\nnames contains [c.name] if some c in all\ndeny contains [n | names[[n]]][0]",
		"all := {c | some c in list}\nnames contains {\"is\": c.name} if some c in all\ndeny contains [n | names[{\"is\": n}]][0]",
		"all := {c | some c in list}\nnames contains c.name if some c in all\ndeny contains [n | names[n]][0]",
		"all := {c | some c in list}\nnames[[c.name]] := 1 if some c in all\ndeny contains [n | names[[n]]][0]",
		"all := {c | some c in list}\nnames[c.name] := 1 if some c in all\ndeny contains [n | names[n]][0]",
		"all := {c | some c in list}\nnames.of[c.name].it := 1 if some c in all\ndeny contains [n | names.of[n].it][0]",
		`deny contains "found" if sprintf("%v", [list[0]]) == "b"`,
		`deny contains "found" if sprintf("%v", [list[0].name]) != "a"`,
	} {
		set, plain := mustCompile(t, map[string]string{"p.rego": "package p\nlist := input.request.object.list\n" + rules}), plainEvaluator{}
		for _, first := range members {
			for _, second := range members {
				plain.agree(t, set, map[string]any{"object": map[string]any{"list": []any{first, second}}}, rules)
			}
		}
	}
}

// A rule that stops early meets a member's error or not by the order of a set, which unread fields decide.
func TestShortcutsAgreeWhereStoppingEarlyHidesAnError(t *testing.T) {
	t.Parallel()
	var members []any
	for _, label := range []string{"a", "b", "c"} {
		for _, size := range []string{"0", "1", "none"} {
			members = append(members, map[string]any{"label": label, "size": size})
		}
	}
	const big = "\nbig if { some c in all; to_number(c.size) > 0 }\n"
	for _, rules := range []string{
		"all contains c if some c in list" + big + `deny contains "none" if not big`,
		"all := {c | some c in list}" + big + `deny contains c.label if { big; some c in all }`,
		`all contains {"label": c.label, "size": c.size} if some c in list` + big + `deny contains c.label if { big; some c in all }`,
		"all := {c | some c in list}\nsizes contains [to_number(c.size)] if some c in all\nsized if sizes[[_]]\n" +
			`deny contains "sized" if sized`,
		"all := {c | some c in list}\nabove(n) if { some c in all; to_number(c.size) > n }\n" + `deny contains "none" if not above(0)`,
		"all := {c | some c in list}\n" + `deny contains "big" if every c in all { to_number(c.size) > 0 }`,
		"all := {c | some c in list}\n" + `deny contains "big" if every n in [0] { some c in all; to_number(c.size) > n }`,
	} {
		set, plain := mustCompile(t, map[string]string{"p.rego": "package p\nlist := input.request.object.list\n" + rules}), plainEvaluator{}
		for _, first := range members {
			for _, second := range members {
				plain.agree(t, set, map[string]any{"object": map[string]any{"list": []any{first, second}}}, rules)
			}
		}
	}
}

// Each text is shown in each way after every other, so that a result template made for one is filled with the next.
func TestResultTemplatesAgreeOnEveryWayToShowText(t *testing.T) {
	t.Parallel()
	texts := []any{"a", "b", "", "longer-name", "a b", `"`, `\`, "<é>", "%v", "0", json.Number("1"), nil}
	for rules, templated := range map[string]bool{
		`deny contains name if some name in names`:                                        true,
		`deny contains sprintf("%v is not %q", names)`:                                    true,
		`deny contains sprintf("%s%%%d", [names[0]])`:                                     true,
		`deny contains sprintf("%v", [{"a": names[0]}, [names[1]]])`:                      true,
		`deny contains sprintf("%q", [sprintf("<%v>", [name])]) if some name in names`:    true,
		`deny := [{"msg": "found", "field": name} | some name in names]`:                  true,
		`patch contains {"op": "add", "path": ["a", names[0]], "value": {names[1], "a"}}`: true,
		`deny contains sprintf("%v", [{name | some name in names}])`:                      false,
		`deny contains sprintf("%4s|%.1s", [names[0], names[1]])`:                         false,
		`deny contains sprintf("%x", [sprintf("%v", [names[0]])])`:                        false,
		`deny contains sprintf(names[0], [names[1]])`:                                     false,
		`deny contains upper(sprintf("%v", [names[0]]))`:                                  false,
		`deny contains names[0] if names[0] != "a"`:                                       false,
		"named[name] := 1 if some name in names\ndeny contains sprintf(`%v`, [named])":    false,
		"only := name if some name in names\ndeny contains sprintf(`%v`, [only])":         false,
	} {
		source := "package p\no := input.request.object\nnames := [o.first, o.second]\n" + rules
		set, plain := mustCompile(t, map[string]string{"p.rego": source}), plainEvaluator{}
		for _, first := range texts {
			for _, second := range texts {
				plain.agree(t, set, map[string]any{"object": map[string]any{"first": first, "second": second}}, rules)
			}
		}
		made := slices.ContainsFunc(firstValidator(set).engine.memo.entries.Values(),
			func(entry *memoEntry) bool { return entry.template != nil })
		if made != templated {
			t.Errorf("%s: made a result template: %t", rules, made)
		}
	}
}

// A call that binds a function's output leaves the value of its else branch in OPA's cache.
func TestNoVerdictDependsOnAnEarlierCallOfAFunction(t *testing.T) {
	t.Parallel()
	set := mustCompile(t, map[string]string{
		"lib.rego": "package lib\n" + `tier(ns) := "prod" if startswith(ns, "prod") else := "dev"`,
		"a.rego":   "package a\n" + `warn contains "a dev namespace" if data.lib.tier(input.request.namespace, "dev")`,
		"b.rego":   "package b\n" + `deny contains "no hostPID" if { data.lib.tier(input.request.namespace) == "prod"; input.request.object.pid }`,
	})
	plain := plainEvaluator{}
	plain.agree(t, set, map[string]any{"namespace": "prod-1", "object": map[string]any{}}, "")
	plain.agree(t, set, map[string]any{"namespace": "prod-1", "object": map[string]any{"pid": true}}, "")
}

const samplePod = `{"apiVersion": "v1", "kind": "Pod",
	"metadata": {"name": "web", "labels": {"app": "web"},
		"annotations": {"container.apparmor.security.beta.kubernetes.io/app": "runtime/default"}},
	"spec": {"hostNetwork": false, "securityContext": {"runAsUser": 150, "fsGroup": 600, "sysctls": [{"name": "kernel.msgmax"}]},
		"volumes": [{"name": "logs", "hostPath": {"path": "/foo"}}, {"name": "tmp", "emptyDir": {}}],
		"containers": [
			{"name": "app", "image": "nginx:1", "ports": [{"hostPort": 80}],
				"volumeMounts": [{"name": "logs", "mountPath": "/logs", "readOnly": true}],
				"resources": {"limits": {"cpu": "100m", "memory": "1Gi"}, "requests": {"cpu": "100m", "memory": "128Mi"}},
				"securityContext": {"privileged": false, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
					"seccompProfile": {"type": "RuntimeDefault"}}},
			{"name": "proxy", "image": "safeimages.com/proxy", "readinessProbe": {"tcpSocket": {"port": 80}}}]}}`

func agreeOnRandomPods(t *testing.T, set *policies.Set, pods int) {
	t.Helper()
	v := vocabulary{
		rand.New(rand.NewPCG(1, 2)),
		strings.Fields("name image privileged hostPID runAsUser securityContext hostPath type readOnly cpu memory"),
		[]any{
			"app", "proxy", "logs", "nginx:latest", "safeimages.com/x", "2Gi", "500m", "Unconfined", json.Number("0"),
			json.Number("150"), true, false, nil,
		},
	}
	var base, pod map[string]any
	decoder := json.NewDecoder(strings.NewReader(samplePod))
	decoder.UseNumber()
	if decoder.Decode(&base) != nil {
		t.Fatal("the sample is not JSON")
	}
	plain, found := plainEvaluator{}, 0
	for step := range pods {
		if step%8 == 0 {
			pod = base
		}
		part := pick(v.random, "metadata", "spec", "spec", "spec", "spec")
		pod = maps.Clone(pod)
		pod[part] = v.edited(pod[part], 1)
		request := map[string]any{"operation": "CREATE", "kind": map[string]any{"group": "", "version": "v1", "kind": "Pod"}, "object": pod}
		found += plain.agree(t, set, request, "")
	}
	if kept := firstValidator(set).engine.memo.entries.Len(); found < pods || kept > pods*len(set.Policies)/2 {
		t.Errorf("%d pods gave %d findings and %d different keys: the memo was hardly tested", pods, found, kept)
	}
}
