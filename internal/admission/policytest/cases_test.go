package policytest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
)

func expectAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

// runCases runs some cases on the policies in testdata/chain.
func runCases(t *testing.T, cases string, more ...string) (Report, error) {
	t.Helper()
	dir := t.TempDir()
	must.Succeed(t, os.CopyFS(dir, os.DirFS("testdata/chain")))
	test := "apiVersion: test.postern.dev/v1\nkind: Test\ncases:\n- " + cases
	must.Succeed(t, os.WriteFile(filepath.Join(dir, "test.yaml"), []byte(test), 0o600))
	for i, rego := range more {
		must.Succeed(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, "_test.rego")), []byte(rego), 0o600))
	}
	return Run(t.Context(), []string{dir}, Options{Only: regexp.MustCompile(""), Coverage: true})
}

func uncovered(report Report) (text string) {
	for _, file := range report.Coverage.Files {
		text += filepath.Base(file.File) + ": " + file.UncoveredText() + ";"
	}
	return text
}

func TestCasesGoThroughTheWholeChain(t *testing.T) {
	report, err := Run(t.Context(), []string{"./testdata/chain/"}, Options{Only: regexp.MustCompile(""), Coverage: true})
	if err != nil || report.Passed != 6 || report.Failed > 0 {
		t.Fatalf("got %+v, %v", report, err)
	}
	// One validation has been evaluated, and has never been false.
	if got, want := uncovered(report), "others.yaml: 14;team.rego: ;"; got != want {
		t.Errorf("not covered: got %q, want %q", got, want)
	}

	report, err = Run(t.Context(), []string{"testdata/chain"}, Options{Only: regexp.MustCompile("^team/legacy")})
	if err != nil || len(report.Results) != 1 {
		t.Errorf("with a filter: got %+v, %v", report, err)
	}
}

const foreignPod = `{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "nginx:1"}]}}`

func TestAFailureShowsWhatDiffered(t *testing.T) {
	report, err := runCases(t, `{name: wrong, object: `+foreignPod+`, expect: {verdict: allowed, findings: [{policy: no-latest}],
  policies: {team: passed, taem: passed}, exceptions: [legacy], patched: `+strings.Replace(foreignPod, "nginx:1", "nginx:2", 1)+`}}`)
	must.Succeed(t, err)
	expectAll(t, report.Results[0].Reason, "verdict: want allowed, got denied", `findings: missing {"policy":"no-latest"}`,
		"findings: unexpected deny: [team] app is not from our registry", "policies: team: want passed, got denied",
		"no policy is named taem", "exceptions: want [legacy], got []", "-  - image: nginx:2\n+  - image: nginx:1")
	expectAll(t, strings.Join(report.Results[0].Output, "\n"), `container.image = "nginx:1"`, "image nginx:1")

	var junit strings.Builder
	must.Succeed(t, report.WriteJUnit(&junit))
	expectAll(t, junit.String(), `tests="1" failures="1"`, `<failure message="verdict: want allowed, got denied">`, `line="4"`)
}

func TestUnitTestsAndCasesAddUpToOneCoverage(t *testing.T) {
	report, err := runCases(t, `{name: foreign, object: `+foreignPod+`, expect: {verdict: denied}}`,
		`package team
test_warning if count(warn) == 1 with input.request.operation as "DELETE"`)
	must.Succeed(t, err)
	if got, want := uncovered(report), "others.yaml: 12, 14;team.rego: 15, 23, 27;"; got != want {
		t.Errorf("not covered: got %q, want %q", got, want)
	}
}

func TestACaseThatCouldPassByMistakeIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`expect: {}`:                                     "test.yaml:4: cases[0]: it expects nothing",
		`expect: {verdit: denied}`:                       `unknown field "cases[0].expect.verdit"; did you mean "verdict"?`,
		`expect: {verdict: deny}`:                        `"deny" is not allowed, audited`,
		`expect: {policies: {team: skipped}}`:            `"skipped" is not one of`,
		`expect: {findings: [{message: "("}]}`:           "missing closing )",
		`operation: UPDATE, expect: {verdict: allowed}`:  "an UPDATE needs an oldObject",
		`operation: CONNECT, expect: {verdict: allowed}`: "is not CREATE, UPDATE or DELETE",
	} {
		_, err := runCases(t, `{name: a, object: `+foreignPod+`, `+text+`}`)
		expectAll(t, fmt.Sprint(err), want)
	}

	report, err := runCases(t, `{name: a, object: {apiVersion: v1, kind: Pods, metadata: {name: a}}, expect: {verdict: allowed}}`)
	if err != nil || report.Failed != 1 {
		t.Errorf("with a misspelt kind: got %+v, %v", report, err)
	}
}
