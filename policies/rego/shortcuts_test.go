package rego

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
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
	if p.conftest {
		input, _ = request["object"].(map[string]any)
	}
	if p.isTemplate() {
		parameters, _ := ast.JSON(p.parameters.Value)
		input = map[string]any{"review": request, "parameters": parameters}
	}
	values := make([]ast.Value, len(p.queries))
	for i := range p.queries {
		q := &p.queries[i]
		if _, prepared := plain[q]; !prepared {
			if plain[q], err = rego.New(rego.Query(q.ref.String()), rego.Compiler(p.compiler), rego.StrictBuiltinErrors(p.isStrict()),
				rego.GenerateJSON(func(term *ast.Term, _ *rego.EvalContext) (any, error) { return term.Value, nil }),
			).PrepareForEval(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		results, err := plain[q].Eval(t.Context(), rego.EvalInput(input))
		if err != nil {
			return outcome{}, err
		}
		if len(results) > 0 {
			values[i] = results[0].Expressions[0].Value.(ast.Value)
		}
	}
	return p.decode(values)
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

var wideLimits = policies.Limits{Timeout: time.Minute, Memory: 1 << 30}

func compileFiles(files map[string]string) (*policies.Set, error) {
	return compileWith(policies.Settings{}, files)
}

func compileWith(settings policies.Settings, files map[string]string) (*policies.Set, error) {
	settings.Limits = wideLimits
	var content policies.Content
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content.Modules = append(content.Modules, policies.Module{File: name, Path: name, Text: files[name]})
	}
	set, err := Dialect.Compile(content, settings)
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
		`deny contains name if some name in names`:                                               true,
		`deny contains sprintf("%v is not %q", names)`:                                           true,
		`deny contains sprintf("%s%%%d", [names[0]])`:                                            true,
		`deny contains sprintf("%v", [{"a": names[0]}, [names[1]]])`:                             true,
		`deny contains sprintf("%q", [sprintf("<%v>", [name])]) if some name in names`:           true,
		`deny := [{"msg": "found", "field": name} | some name in names]`:                         true,
		`patch contains {"op": "add", "path": ["a", names[0]], "value": {names[1], "a"}}`:        true,
		`deny contains sprintf("%v", [{name | some name in names}])`:                             false,
		`deny contains sprintf("%4s|%.1s", [names[0], names[1]])`:                                false,
		`deny contains sprintf("%x", [sprintf("%v", [names[0]])])`:                               false,
		`deny contains sprintf(names[0], [names[1]])`:                                            false,
		`deny contains upper(sprintf("%v", [names[0]]))`:                                         false,
		`deny contains names[0] if names[0] != "a"`:                                              true,
		`deny contains names[0] if names[0] != 1`:                                                false,
		`deny contains names[0] if not startswith(names[0], "")`:                                 false,
		`deny contains names[0] if not contains(names[0], "0")`:                                  false,
		`deny contains names[0] if names[0] != names[1]`:                                         false,
		`deny contains {"msg": name, "field": "f"} if some name in names`:                        true,
		`deny contains {"msg": name, "field": ["z", "y"][i]} if some i, name in names`:           true,
		`deny contains {"msg": "found", "field": name} if some name in names`:                    true,
		`deny := {names[0], {"msg": names[1]}}`:                                                  true,
		"deny contains names[0]\nwarn contains names[1]":                                         true,
		"only := sprintf(`%v`, [name]) if some name in [names[0], names[0]]\ndeny contains only": true,
		"named[name] := 1 if some name in names\ndeny contains sprintf(`%v`, [named])":           false,
		"only := name if some name in names\ndeny contains sprintf(`%v`, [only])":                false,
	} {
		source := "package p\no := input.request.object\nnames := [o.first, o.second]\n" + rules
		set, plain := mustCompile(t, map[string]string{"p.rego": source}), plainEvaluator{}
		for _, first := range texts {
			for _, second := range texts {
				plain.agree(t, set, map[string]any{"object": map[string]any{"first": first, "second": second}}, rules)
			}
		}
		made := slices.ContainsFunc(slices.Collect(maps.Values(firstValidator(set).memo.entries)), func(entry memoEntry) bool {
			_, isFixed := entry.template.(outcome)
			return !isFixed
		})
		if made != templated {
			t.Errorf("%s: made a result template: %t", rules, made)
		}
	}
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
			"app", "proxy", "logs", "nginx:latest", "safeimages.com/x", "2Gi", "500m", "Unconfined", "openpolicyagent/opa:1", "nginx-exempt",
			json.Number("0"), json.Number("150"), true, false, nil,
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
	kept := 0
	for _, policy := range set.Policies {
		if p, validates := policy.Validator.(*Program); validates {
			kept += len(p.memo.entries)
		}
	}
	if found < pods || kept > pods*len(set.Policies)/2 {
		t.Errorf("%d pods gave %d findings and %d different keys: the memo was hardly tested", pods, found, kept)
	}
}
