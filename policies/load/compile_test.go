package load

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

func withMetadata(custom string) string {
	return "# METADATA\n# custom: " + custom + "\npackage p\ndeny contains \"no\"\n"
}

func exceptionYAML(spec string) string {
	return "apiVersion: postern.dev/v1\nkind: Exception\nmetadata: {name: e}\nspec: " + spec
}

func TestBadBundlesAreRefusedWithFileAndLine(t *testing.T) {
	for name, c := range map[string]struct{ file, text, want string }{
		"syntax":               {"p.rego", "package p\n\ndeny contains x if {\n\tx := }\n", "p.rego:4: unexpected }"},
		"syntax in v0":         {"p.rego", "package p\ndeny[x] { x := 1 }\nwarn[x] { x := ) }\n", "p.rego:3: unexpected )"},
		"an unsafe variable":   {"p.rego", "package p\n\ndeny contains x if input.a", "p.rego:3: var x is unsafe: nothing in the rule gives it"},
		"the network":          {"p.rego", "package p\ndeny contains \"x\" if http.send({})", "p.rego:2: http.send is not available"},
		"a misspelt key":       {"p.rego", withMetadata(`{acton: warn}`), `p.rego:1: METADATA: unknown field "acton"`},
		"a misspelt match key": {"p.rego", withMetadata(`{match: {kind: [Pod]}}`), `p.rego:1: METADATA: match: unknown field "kind"; did you`},
		"a scalar for a list":  {"p.rego", withMetadata(`{match: {kinds: Pod}}`), `kinds: expected a list, not string`},
		"a misspelt action":    {"p.rego", withMetadata(`{action: dryrun}`), `"dryrun" is not deny, warn or audit`},
		"a misspelt onError":   {"p.rego", withMetadata(`{onError: fail}`), `"fail" is not reject, audit or ignore`},
		"a misspelt custom": {
			"p.rego", "# METADATA\n# custon: {action: warn}\npackage p\ndeny contains 1", `p.rego:2: METADATA: unknown key "custon"`,
		},
		"match outside custom": {
			"p.rego",
			"# METADATA\n# title: t\n# match: {kinds: [Pod]}\npackage p\ndeny contains 1",
			`p.rego:3: METADATA: match belongs under custom`,
		},
		"match on a rule": {
			"p.rego",
			"package p\n# METADATA\n# custom: {match: {kinds: [Pod]}}\ndeny contains 1",
			"p.rego:2: METADATA: match applies to a whole package",
		},
		"a misspelt rule": {
			"p.rego", "# METADATA\n# custom: {action: warn}\npackage p\ndenny contains 1", "defines no deny, warn or patch",
		},
		"undeclared inventory": {"p.rego", "package p\ndeny contains 1 if data.inventory.cluster[_]", "list the kinds under inventory"},
		"partly undeclared": {
			"p.rego",
			"package p\ndeny contains 1 if data.inventory.cluster.v1[_] == data.inventory.cluster.v1.Node",
			"list the kinds under inventory",
		},
		"an unnamed collection": {"p.rego", "package p\ndeny contains 1 if data.kubernetes[_]", "list the kinds under inventory"},
		"a misspelt group": {
			"p.rego",
			"# METADATA\n# custom: {match: {groups: [app], kinds: [Deployment]}}\npackage p\ndeny contains 1",
			`"app" is not a group; Deployment is in "apps"`,
		},
		"a group's version": {
			"p.rego", "# METADATA\n# custom: {match: {groups: [apps/v1]}}\npackage p\ndeny contains 1", "a version goes under versions",
		},
		"an unknown collection": {
			"p.rego", "package p\ndeny contains 1 if data.kubernetes.widgets[_]", "data.kubernetes.widgets is not a built-in resource",
		},
		"bad data":       {"a/data.json", "{\n\"a\": ]\n}", "a/data.json:2"},
		"bad YAML":       {"c.yaml", "a: 1\n b: 2\n", "c.yaml:2"},
		"a delta bundle": {"patch.json", `{"data": [{"op": "remove", "path": "/a"}]}`, "delta bundles are not supported"},
		"no expiry": {
			"e.yaml", exceptionYAML(`{policy: p, match: {}, reason: r}`), `e.yaml:1: Exception e: expires: "" is not a date`,
		},
		"an empty list of users": {
			"e.yaml", exceptionYAML(`{policy: p, match: {users: []}, reason: r, expires: 2027-01-01}`), "leave them out to excuse everyone",
		},
		"no reason":         {"e.yaml", exceptionYAML(`{policy: p, match: {}, expires: 2027-01-01}`), "it needs a reason"},
		"no match":          {"e.yaml", exceptionYAML(`{policy: p, reason: r, expires: 2027-01-01}`), "it needs a match"},
		"a newer exception": {"e.yaml", "apiVersion: postern.dev/v2\nkind: Exception", "Exception has format v2"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := compileFiles(map[string]string{c.file: c.text})
			wantError(t, err, c.want)
			if fault.KindOf(err) != fault.Invalid {
				t.Errorf("the error is %s", fault.KindOf(err))
			}
		})
	}
}

func TestAPlainOPABundleWorksUnchanged(t *testing.T) {
	set := mustCompile(t, map[string]string{
		"v0.rego": "package kubernetes.admission\n" +
			"deny[msg] { not re_match(data.limits.pattern, input.request.name); msg := \"bad name\" }",
		"v1.rego":          "package kubernetes.admission\ndeny contains sprintf(\"%v\", [data.limits.big]) if data.limits.on == \"yes\"",
		"v1_test.rego":     "package kubernetes.admission\ndeny contains \"from a test\"",
		"main.rego":        "package system\nmain := {\"allowed\": count(data.kubernetes.admission.deny) == 0}",
		"limits/data.yaml": "pattern: ^web\non: yes\nbig: 8611686018427387904",
		"sample.yaml":      "apiVersion: v1\nkind: Pod",
	})
	if got, want := denials(t, set, nil, `{name: db}`), "8611686018427387904; bad name"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheManifestIsHonoured(t *testing.T) {
	v0 := "package p\ndeny[\"no\"] { true }"
	_, err := compileFiles(map[string]string{".manifest": `{"rego_version": 1}`, "p.rego": v0})
	wantError(t, err, "p.rego:2: `if` keyword is required")
	_, err = compileFiles(map[string]string{".manifest": `{"roots": ["q"]}`, "p.rego": v0})
	wantError(t, err, "p.rego:1: package p is outside the manifest's roots")
	mustCompile(t, map[string]string{".manifest": `{"rego_version": 1, "file_rego_versions": {"/p.rego": 0}}`, "p.rego": v0})
}

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	files := map[string]string{
		"p.rego":    "# METADATA\n# custom:\n#   name: é\npackage p\ndeny contains concat(`\n`, data.words)\n",
		"data.json": "{\n\"words\": [\"a\", \"b\"]}\n",
	}
	for name, save := range map[string]func(string) string{
		"with a BOM": func(text string) string { return "\ufeff" + text },
		"with CRLF":  func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"as UTF-16": func(text string) string {
			var saved []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
				saved = append(saved, byte(unit), byte(unit>>8))
			}
			return string(saved)
		},
	} {
		set := mustCompile(t, map[string]string{"p.rego": save(files["p.rego"]), "data.json": save(files["data.json"])})
		if got := denials(t, set, nil, `{}`); got != "a\nb" || set.Policies[0].Name != "é" {
			t.Errorf("%s: %s says %q", name, set.Policies[0].Name, got)
		}
	}
}

func TestMetadataIsInheritedKeyByKey(t *testing.T) {
	set := mustCompile(t, map[string]string{
		"all.rego": "# METADATA\n# scope: subpackages\n# custom: {action: warn, onError: ignore, match: {kinds: [Pod]}}\npackage team",
		"p.rego":   "# METADATA\n# title: Mine\n# custom: {action: audit}\npackage team.p\ndeny contains \"no\"",
	})
	p := set.Policies[0]
	if got := fmt.Sprintln(p.Name, p.Title, p.Action, p.OnError, p.Rules[0].Kinds); got != "team.p Mine audit ignore [Pod]\n" {
		t.Errorf("got %s", got)
	}
}

func TestEveryShapeOfDenyCounts(t *testing.T) {
	for rule, want := range map[string]string{
		`deny contains {"msg": "no", "field": "spec.x"}`: "no spec.x",
		`deny[msg] if msg := "no"`:                       "no",
		`deny := ["b", "a"]`:                             "b; a",
		`deny := "no"`:                                   "no",
		`deny if true`:                                   "the policy's condition holds",
		`default deny := false`:                          "",
		`deny contains 3`:                                "error: deny: expected a string, or an object with msg, not number",
		`deny contains "no" if to_number(input.request.name) > 1`: `error: p.rego:2: to_number: strconv.ParseFloat: parsing "x": invalid syntax`,
		`deny contains time.format(time.now_ns())`:                "2027-01-01T12:00:00Z",
	} {
		if got := denials(t, mustCompile(t, map[string]string{"p.rego": "package p\n" + rule}), nil, `{name: x}`); got != want {
			t.Errorf("%s: got %q, want %q", rule, got, want)
		}
	}
}

func TestTheClockIsNotRemembered(t *testing.T) {
	set := mustCompile(t,
		map[string]string{"p.rego": "package p\nyear(_) := time.date(time.now_ns())[0]\ndeny contains sprintf(\"%d\", [year(1)])"})
	for years := range 2 {
		in := requestOf(t, nil, `{}`)
		in.Now = testTime.AddDate(years, 0, 0)
		result, err := set.Policies[0].Run(t.Context(), policies.Validate, in)
		if err != nil || result.Findings[0].Message != fmt.Sprint(2027+years) {
			t.Errorf("%d years on: got %v, %v", years, result.Findings, err)
		}
	}
}

func TestAHelpersErrorReachesEveryPolicy(t *testing.T) {
	policy := "\ndeny contains \"large\" if data.lib.size > 1"
	set := mustCompile(t, map[string]string{"lib.rego": "package lib\nsize := to_number(input.request.name)",
		"a.rego": "package a" + policy, "b.rego": "package b" + policy})
	if got := denials(t, set, nil, `{name: x}`); strings.Count(got, "error: lib.rego:2") != 2 {
		t.Errorf("got %q", got)
	}
}

func TestARatchetDeniesOnlyWhatAnUpdateAdds(t *testing.T) {
	set := mustCompile(t, map[string]string{"p.rego": `# METADATA
# custom: {ratchet: true}
package p
deny contains {"msg": name, "field": sprintf("bad[%d]", [i])} if some i, name in input.request.object.bad`})
	for request, want := range map[string]string{
		`{operation: CREATE, object: {bad: [a]}}`:                           "a bad[0]",
		`{operation: UPDATE, object: {bad: [a]}, oldObject: {bad: [a]}}`:    "",
		`{operation: UPDATE, object: {bad: [b, a]}, oldObject: {bad: [a]}}`: "b bad[0]",
		`{operation: UPDATE, object: {bad: [a, a]}, oldObject: {bad: [a]}}`: "a bad[1]",
		`{operation: UPDATE, object: {bad: [a]}}`:                           "a bad[0]",
	} {
		if got := denials(t, set, nil, request); got != want {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}

const endless = "package p\ndeny contains \"x\" if { some a in numbers.range(1, 9999); some b in numbers.range(1, 9999); a + b < 0 }"

func TestASlowPolicyIsStopped(t *testing.T) {
	files := map[string]string{"p.rego": endless}
	set := must.Get(compileWithin(policies.Limits{Timeout: 20 * time.Millisecond}, files))(t)
	if got := denials(t, set, nil, `{}`); got != "error: stopped after running for more than 20ms" {
		t.Errorf("got %q", got)
	}

	set = must.Get(compileWithin(policies.Limits{Timeout: time.Hour}, files))(t)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := set.Policies[0].Run(ctx, policies.Validate, requestOf(t, nil, `{}`)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestAGreedyPolicyIsStopped(t *testing.T) {
	files := map[string]string{"p.rego": `package p
deny contains "x" if count([sprintf("%0100000d", [i]) | some i in numbers.range(1, 5000)]) < 0`}
	set := must.Get(compileWithin(policies.Limits{Timeout: time.Hour, Memory: 16 << 20}, files))(t)
	if got := denials(t, set, nil, `{}`); got != "error: stopped after using more than 16 MiB" {
		t.Errorf("got %q", got)
	}
}

func TestExceptionsCanBeData(t *testing.T) {
	set := mustCompile(t, map[string]string{
		"postern/data.yaml": "exceptions:\n- {name: d, policies: [p], match: {names: [a]}, reason: r, expires: \"2027-01-02T00:00:00+01:00\"}",
		"e.yaml":            exceptionYAML(`{policy: p, match: {}, reason: r, expires: 2027-01-02}`),
	})
	var got []string
	for _, e := range set.Exceptions {
		got = append(got, e.Name+" "+e.Expires.UTC().Format(time.RFC3339))
	}
	if diff := cmp.Diff([]string{"e 2027-01-02T00:00:00Z", "d 2027-01-01T23:00:00Z"}, got); diff != "" {
		t.Error(diff)
	}
}
