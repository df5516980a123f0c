package policies_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

func conftestFindings(t *testing.T, policy, objects string) []string {
	t.Helper()
	conftest := sandboxtest.Program(t, programs.Conftest)
	output, exit := exec.CommandContext(t.Context(), conftest, "test", objects, "-p", policy, "--all-namespaces", "-o", "json").Output()
	var results []struct {
		Namespace          string
		Failures, Warnings []struct{ Msg string }
	}
	if err := json.Unmarshal(output, &results); err != nil {
		t.Fatalf("conftest ended with %v, and printed %q", exit, output)
	}
	var findings []string
	for _, result := range results {
		for _, failure := range result.Failures {
			findings = append(findings, fmt.Sprintf("deny [%s] %s", result.Namespace, failure.Msg))
		}
		for _, warning := range result.Warnings {
			findings = append(findings, fmt.Sprintf("warn [%s] %s", result.Namespace, warning.Msg))
		}
	}
	return slices.Sorted(slices.Values(findings))
}

func TestCheckFindsWhatConftestFinds(t *testing.T) {
	t.Parallel()
	policy := sandboxtest.Repository(t, "tests", "policies", "testdata", "conftest", "policy")
	objects := sandboxtest.Repository(t, "tests", "policies", "testdata", "conftest", "objects.yaml")
	want := conftestFindings(t, policy, objects)
	if len(want) != 9 {
		t.Errorf("conftest has %d findings, and the objects were written to earn 9", len(want))
	}

	for _, flags := range [][]string{nil, {"--policy-no-shortcuts"}} {
		var report jsonReport
		args := append([]string{"check", "-f", objects, "--policies", policy, "-o", "json"}, flags...)
		harness.New(t).Run(t, args...).Expect(t, 1).Decode(t, &report)
		var got []string
		for _, object := range report.Objects {
			for _, finding := range object.Findings {
				got = append(got, fmt.Sprintf("%s %s", finding.Action, finding.Finding))
			}
		}
		slices.Sort(got)
		sameText(t, strings.Join(want, "\n"), strings.Join(got, "\n"))
	}
}
