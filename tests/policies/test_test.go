package policies_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern.dev/postern/internal/admission/policytest"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/tests/harness"
)

func TestGatekeepersLibraryPasses(t *testing.T) {
	t.Parallel()
	library := os.Getenv("GATEKEEPER_LIBRARY")
	if library == "" {
		t.Skip("set GATEKEEPER_LIBRARY to a checkout of open-policy-agent/gatekeeper-library")
	}
	folder := must.Get(filepath.Abs(filepath.Join(library, "library")))(t)
	for _, engine := range []string{"--prefer-cel=false", "--prefer-cel=true"} {
		sameText(t, "270 passed, 0 failed\n", harness.New(t).Run(t, "test", folder, engine).Expect(t, 0).Stdout)
	}
}

// withSuite copies our suite into the working folder, with one edit to its file.
func withSuite(t *testing.T, old, replacement string) harness.Postern {
	t.Helper()
	p := harness.New(t)
	if err := os.CopyFS(filepath.Join(p.Dir, "suite"), os.DirFS("testdata/suite")); err != nil {
		t.Fatal(err)
	}
	p.WriteFile(t, "suite/suite.yaml", strings.Replace(string(must.Get(os.ReadFile("testdata/suite/suite.yaml"))(t)), old, replacement, 1))
	return p
}

func TestASuitePasses(t *testing.T) {
	t.Parallel()
	p := withSuite(t, "", "")
	const want = "SKIP suite/suite.yaml:21: counts/later\n\n1 skipped\n11 passed, 0 failed\n"
	for _, path := range []string{".", "./...", "suite/", "suite/suite.yaml"} {
		sameText(t, want, p.Run(t, "test", path).Expect(t, 0).Stdout)
	}
	var got policytest.Report
	p.Run(t, "test", ".", "suite", "--run", "^warn/", "-o", "json").Expect(t, 0).Decode(t, &got)
	if got.Passed != 1 || len(got.Results) != 1 || got.Results[0].Name != "warn/counts-too" {
		t.Errorf("got %+v", got)
	}
	p.Run(t, "test", ".", "--run", "nothing").Expect(t, 2, `no test in . matches "nothing"`)
}

func TestASuiteThatIsWrongFails(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		old, replacement string
		code             int
		want             string
	}{
		{
			"violations: 2",
			"violations: 3",
			1,
			"FAIL suite/suite.yaml:9: counts/both-missing\n    want 3 violations, got 2\n    | missing owner\n    | missing team\n",
		},
		{"violations: 2", "violations: no", 1, "want no violations, got 2"},
		{"[violations: no]", "[violations: yes]", 1, "want at least 1 violation, got 0"},
		{"team$", "Team", 1, `want 1 violation matching "Team", got 0`},
		{"violations: 2", "violations: some", 1, `"some" is not yes, no or a count`},
		{"team$", "(team", 1, "missing closing )"},
		{"[violations: no]", "[]", 1, "the case has no assertions"},
		{"objects/owned.yaml", "objects/gone.yaml", 1, "gone.yaml: no such file"},
		{"constraints/wrong-type.yaml", "constraints/warn.yaml", 1, "but it is valid"},
		{"constraint: constraints/warn.yaml", "constraint: objects/bare.yaml", 1, "it is not a constraint"},
		{"name: warn\n", "name: warn\n    expansion: expand.yaml\n", 1, "expansion: open"},
		{"- message: owner", "- mesage: owner", 2, `suite/suite.yaml:14: unknown field "tests[0].cases[0].assertions[2].mesage"`},
		{"v1alpha1", "v9", 2, "test.gatekeeper.sh/v9 is not supported"},
		{"tests:", "tests: [", 2, "suite/suite.yaml:"},
	} {
		result := withSuite(t, c.old, c.replacement).Run(t, "test", "suite").Expect(t, c.code, c.want)
		if c.code == 1 && !strings.HasSuffix(result.Stdout, "\n10 passed, 1 failed\n") {
			t.Errorf("with %s: %s", c.replacement, result)
		}
	}
}

func TestRegoUnitTests(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "policies/limits/data.yaml", "replicas: 3\n")
	p.WriteFile(t, "policies/fixtures/broken.yaml", "a: [\n")
	p.WriteFile(t, "policies/size.rego", "package size\n\ndeny[\"too many\"] {\n\tto_number(input.replicas) > data.limits.replicas\n}\n")
	p.WriteFile(t, "tests/size_test.rego", `package size_test

test_four if data.size.deny == {"too many"} with input.replicas as 4

test_wrong if {
	print("got", data.size.deny) with input.replicas as 1
	false
}

test_builtin_error if count(data.size.deny) == 0 with input.replicas as "many"

test_table[name] if {
	some name, ok in {"good": true, "bad": false}
	ok
}

todo_test_later if false
`)
	p.Run(t, "test", "policies", "tests").Expect(t, 1,
		"FAIL tests/size_test.rego:5: size_test.test_wrong\n    the rule is not true\n    | got set()\n",
		"eval_builtin_error", "the rule is not true for bad\n", "1 skipped\n1 passed, 3 failed\n")
	p.Run(t, "test", "policies", "tests", "--run", "four", "-v").Expect(t, 0, "PASS tests/size_test.rego:3: size_test.test_four\n")
	p.Run(t, "test", "policies").Expect(t, 2, "no tests in policies")
	p.Run(t, "test", "gone").Expect(t, 2, "gone: no such file")

	p.WriteFile(t, "policies/typo.rego", "# METADATA\n# custom: {mach: {}}\npackage typo\n\ndeny contains 1 if false\n")
	p.Run(t, "test", "policies", "tests").Expect(t, 2, "policies/typo.rego:", "mach")
}

func TestOnlyRegoWithTestsMustCompile(t *testing.T) {
	t.Parallel()
	p := withSuite(t, "", "")
	p.WriteFile(t, "suite/src.rego", "package src\n\nlatest_tag := data.lib.missing(1)\n")
	p.Run(t, "test", "suite").Expect(t, 0, "11 passed")
	p.WriteFile(t, "loud/LOUD_TEST.REGO", "package loud\n\ntest_it if false\n")
	p.Run(t, "test", "loud").Expect(t, 1, "0 passed, 1 failed")
}

func TestRegoTestsMayImportTheBuiltinLibrary(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "kind_test.rego",
		"package kind_test\n\ntest_kind if data.builtin.lib.pod.template_path == [] with input.request.kind.kind as \"Pod\"\n")
	p.Run(t, "test", ".", "builtin:baseline").Expect(t, 0, "1 passed, 0 failed")
}
