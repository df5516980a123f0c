package kyvernotest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/policies/kyverno"
)

// runKyverno gives what the real CLI printed. It exits with 1 when a policy fails, so only the output counts.
func runKyverno(t *testing.T, folder, arguments string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), sandboxtest.Program(t, programs.Kyverno), strings.Fields(arguments)...)
	command.Dir, command.Env = folder, []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull, "AWS_EC2_METADATA_DISABLED=true"}
	output, _ := command.CombinedOutput()
	return string(output)
}

// describe writes an outcome for comparison. Only a failure has a message that the policy's author chose.
func describe(policy, rule, name string, status kyverno.Status, message string) string {
	if status != kyverno.Fail && status != warn {
		message = ""
	}
	return fmt.Sprintf("%s/%s %s: %s %s", path.Base(policy), rule, name, status, message)
}

func reportedOutcomes(t *testing.T, output string) (outcomes []string) {
	t.Helper()
	for line := range strings.Lines(output) {
		if !strings.HasPrefix(line, "{") {
			continue
		}
		var report struct {
			Results []struct {
				Source, Policy, Rule, Message string
				Result                        kyverno.Status
				Resources                     []struct{ Name string }
			}
		}
		must.Succeed(t, json.Unmarshal([]byte(line), &report))
		for _, r := range report.Results {
			if r.Source != "kyverno" {
				r.Rule = "" // only a ClusterPolicy has rules
			}
			outcomes = append(outcomes, describe(r.Policy, r.Rule, r.Resources[0].Name, r.Result, r.Message))
		}
	}
	slices.Sort(outcomes)
	return outcomes
}

func TestVerdictsAndMessagesAreThoseOfKyverno(t *testing.T) {
	t.Parallel()
	const folder = "testdata/validate"
	output := runKyverno(t, folder, "apply policies.yaml --resource resources.yaml --exception exceptions.yaml --values-file values.yaml "+
		"--context-file context.yaml --userinfo user.yaml --policy-report --output-format json --continue-on-fail")

	f := must.Get(must.Get(Find(folder))(t)[0].load())(t)
	var ours []string
	for _, given := range f.objects {
		for policy, outcomes := range must.Get(f.judge(t.Context(), given))(t).outcomes {
			for _, o := range outcomes {
				ours = append(ours, describe(policy, o.Rule, object.String(given, "metadata", "name"), o.Status, o.Finding.Message))
			}
		}
	}
	slices.Sort(ours)
	if diff := cmp.Diff(reportedOutcomes(t, output), ours); diff != "" || len(ours) < 40 {
		t.Errorf("%d outcomes (-Kyverno +Postern):\n%s\nKyverno began with: %.400s", len(ours), diff, output)
	}
}

func TestPatchedObjectsAreThoseOfKyverno(t *testing.T) {
	t.Parallel()
	const folder = "testdata/mutate"
	output := runKyverno(t, folder, "test . --remove-color")
	cases := must.Get(Find(folder))(t)[0].Run(t.Context())
	if strings.Count(output, "│ Ok") != len(cases) || !strings.Contains(output, " and 0 tests failed") {
		t.Errorf("Kyverno did not pass the same %d cases:\n%s", len(cases), output)
	}
	for _, c := range cases {
		if c.Err != nil {
			t.Errorf("%s: %v %q", c.Name, c.Err, c.Messages)
		}
	}
}

func TestThePublicSuitesPass(t *testing.T) {
	t.Parallel()
	root := os.Getenv("KYVERNO_POLICIES")
	if root == "" {
		t.Skip("set KYVERNO_POLICIES to a checkout of kyverno/policies to run its suites")
	}
	var suites, cases, skipped int
	for _, suite := range must.Get(Find(root))(t) {
		file := strings.TrimPrefix(suite.source.File, path.Clean(root)+"/")
		set, _, _ := strings.Cut(file, "/")
		if !slices.ContainsFunc([]string{"-vpol", "-mpol", "-cel"}, func(suffix string) bool { return strings.HasSuffix(set, suffix) }) {
			continue
		}
		suites++
		for _, c := range suite.Run(t.Context()) {
			cases++
			if c.Skipped {
				skipped++
			} else if c.Err != nil {
				t.Errorf("%s: %s: %v %.300q", file, c.Name, c.Err, c.Messages)
			}
		}
	}
	t.Logf("%d suites, with %d cases of which %d test nothing", suites, cases, skipped)
	if suites < 263 {
		t.Errorf("found %d suites, and Kyverno passes 263 offline", suites)
	}
}
