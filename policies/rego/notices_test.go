package rego

import (
	"fmt"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

// filesOf names its texts a.rego, b.rego and so on.
func filesOf(texts ...string) map[string]string {
	files := map[string]string{}
	for i, text := range texts {
		files[fmt.Sprintf("%c.rego", 'a'+i)] = text
	}
	return files
}

func custom(settings string) string { return "# METADATA\n# custom: {" + settings + "}\n" }

func TestWhatCannotFireIsNamedWithItsLine(t *testing.T) {
	t.Parallel()
	const p, denies = "package p\n", "deny contains \"no\" if input.request.name\n"
	const onDelete = p + `deny contains "no" if input.request.operation == "DELETE"`
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"Gatekeeper's input": {filesOf(p + `deny contains "no" if input.review.object.kind == "Pod"`),
			"a.rego:2: warning: input.review is in no review, so it is always undefined; the request is in input.request"},
		"a misspelt member": {filesOf(p + "deny contains \"no\" if {\ninput.request.objet.spec\n}"),
			"a.rego:3: warning: input.request.objet is in no review, so it is always undefined; did you mean object?"},
		"a misspelt request": {filesOf(p + `deny contains "no" if input.requst.object`), "did you mean request?"},
		"a missing request":  {filesOf(p + `deny contains "no" if input.object.spec`), "a.rego:2: warning: input.object is in no review"},
		"through a variable": {filesOf(p + "r := input.request\n" + `deny contains "no" if r.userInfo.name`),
			"a.rego:3: warning: input.request.userInfo.name is in no review"},
		"beside with": {filesOf(p + `deny contains "no" if { input.request.objet; input.request.name with input.request.name as 1 }`),
			"input.request.objet is in no review"},
		"any path in the object": {filesOf(p + `deny contains "no" if input.request.object.spek`), ""},

		"an operation in lower case": {filesOf(p + `deny contains "no" if input.request.operation == "create"`),
			`a.rego:2: warning: input.request.operation is never "create": it is CREATE`},
		"a verb for an operation": {filesOf(p + `deny contains "no" if "PATCH" = input.request.operation`), `is never "PATCH"`},
		"a kind as a string": {filesOf(p + `deny contains "no" if input.request.kind == "Pod"`),
			`a.rego:2: warning: input.request.kind is never "Pod": it is an object`},
		"a real operation and kind": {
			filesOf(p + `deny contains "no" if { input.request.operation == "CREATE"; input.request.kind.kind == "Pod" }`), "",
		},

		"DELETE with no match":      {filesOf(onDelete), "a.rego:2: warning: p has a rule for DELETE, which its match does not ask for: list"},
		"DELETE with only kinds":    {filesOf(custom("match: {kinds: [Pod]}") + onDelete), "a.rego:4: warning: p has a rule for DELETE"},
		"DELETE that is asked for":  {filesOf(custom("match: {operations: [DELETE]}") + onDelete), ""},
		"CONNECT in a set":          {filesOf(p + `deny contains "no" if input.request.operation in {"CONNECT"}`), "a rule for CONNECT"},
		"all but DELETE":            {filesOf(p + `deny contains "no" if input.request.operation != "DELETE"`), ""},
		"all but DELETE, by a rule": {filesOf(p + "gone if input.request.operation == \"DELETE\"\ndeny contains \"no\" if not gone"), ""},

		"violation on a review": {filesOf(p + `violation contains "no" if input.request.name`),
			"a.rego:2: not enforced: rule violation of package p: on a review only deny, warn and patch are evaluated"},
		"deny_x beside deny": {filesOf(p + denies + `deny_x contains "no" if input.request.uid`), "a.rego:3: not enforced: rule deny_x"},
		"a template's source": {filesOf(p + `violation contains {"msg": "no"} if input.review.object.spec`),
			"a.rego:2: not enforced: rule violation of package p: it is written for Gatekeeper"},
		"allow": {
			filesOf(p + "default allow := false\nallow if input.request.name"), "a.rego:3: not enforced: rule allow of package p",
		},
		"a misspelt deny":       {filesOf(p + `denny contains "no" if input.request.name`), "not enforced: rule denny"},
		"a decision of its own": {filesOf("package system\n" + `main := {"allowed": input.request.dryRun}`), "not enforced: rule main"},
		"a patch of the object": {filesOf(p + "deny contains \"no\" if input.spec\npatch contains {} if input.spec"), "not enforced: rule patch"},
		"conftest's file":       {filesOf(p + `deny contains data.conftest.file.name if input.spec`), "not enforced: p reads data.conftest"},
		"conftest --combine":    {filesOf(p + `deny contains "no" if input[_].contents.kind`), "a.rego:2: not enforced: p goes through its"},

		"a helper":   {filesOf(p + "deny contains m if deny_x[m]\ndeny_x contains \"no\" if input.request.name"), ""},
		"a constant": {filesOf(p + denies + "warn_above := 3\ndeny_it(x) if x"), ""},
		"a summary": {
			filesOf(p+denies+"allow if count(deny) == 0", "package system\nmain := {\"allowed\": count(data.p.deny) == 0}"), "",
		},
		"a library": {filesOf("package lib.pods\nviolations contains \"no\" if input.request.name"), ""},
		"a library by use": {
			filesOf(p+`deny contains "no" if data.q.bad`, "package q\nbad if input.request.name\nallow if input.request.uid"), "",
		},
	} {
		var lines []string
		for _, notice := range mustCompile(t, c.files).Notices {
			lines = append(lines, notice.String())
		}
		if got := strings.Join(lines, "\n"); len(lines) != min(1, len(c.want)) || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheInputIsToldFromWhatAPackageReads(t *testing.T) {
	t.Parallel()
	const p, review, object, library = "package p\n", "review", "object", "library"
	const either = "o := input.request.object if input.request else := input\n"
	for _, c := range []struct {
		text    string
		setting policies.InputShape
		want    string
	}{
		{p + `deny contains "no" if input.request.name`, "", review},
		{p + `deny contains "no"`, "", review},
		{p + `deny contains "no" if walk(input, [_, "bad"])`, "", review},
		{p + `deny contains "no" if input.kind != "AdmissionReview"`, "", review},
		{p + either + `deny contains "no" if o.spec`, "", review},
		{p + either + `violation contains "no" if o.spec`, "", object},
		{p + `deny contains "no" if input.kind == "Pod"`, "", object},
		{p + `warn contains "no" if object.get(input, ["spec", "hostPID"], false)`, "", object},
		{p + `deny_all contains "no" if walk(input, [_, "bad"])`, "", object},
		{p + "deny_x contains \"no\" if input.spec\nany if deny_x[_]", "", library},
		{p + `deny contains "no" if walk(input, [_, "bad"])`, object, object},
		{p + `deny contains "no" if input.request.name`, object, review},
		{p + `deny contains "no" if input.spec`, review, review},
		{custom("inputShape: object") + p + `deny contains "no" if input.request`, review, object},
		{custom("inputShape: review") + p + `deny contains "no" if input.spec`, object, review},
	} {
		got := library
		for _, policy := range must.Get(compileWith(policies.Settings{InputShape: c.setting}, filesOf(c.text)))(t).Policies {
			got = map[bool]string{true: object, false: review}[policy.Validator.(*Program).conftest]
		}
		if got != c.want {
			t.Errorf("with the setting %q, got %s, want %s, for\n%s", c.setting, got, c.want, c.text)
		}
	}
}

func TestOnlyANearMissOfASettingIsRefusedUnderCustom(t *testing.T) {
	t.Parallel()
	for key, meant := range map[string]string{
		"owner": "", "matchers": "", "input": "", "batch": "", "section": "", "id": "",
		"mach": "match", "matches": "match", "mtach": "match", "Action": "action", "on_error": "onError", "severty": "severity",
	} {
		_, err := compileFiles(filesOf(custom(key+": x") + "package p\ndeny contains \"no\""))
		if (err == nil) != (meant == "") || err != nil && !strings.Contains(err.Error(), fmt.Sprintf("did you mean %q?", meant)) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestAComputedRootReadsTheClusterAsTheLiteralOneDoes(t *testing.T) {
	t.Parallel()
	for read, want := range map[string]string{
		`data[root].namespace[_].v1.Service[_]`:         "[v1/Service]",
		`data[root].cluster.v1.Node[_]`:                 "[v1/Node]",
		`data[root].services[_][_]`:                     "[v1/Service]",
		`data[root].limits`:                             "[]",
		`data[root].namespace[_][_][_]`:                 "without naming its kind",
		`data.inventory[root]["shop"]["v1"]["Service"]`: "without naming its kind",
	} {
		set, err := compileFiles(filesOf("package p\ndeny contains \"no\" if { some root in input.request.object.roots; " + read + " }"))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(set.Policies[0].Inventory)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", read, got, want)
		}
	}
}
