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

func conftestFindings(t *testing.T, policy, objects string, flags ...string) []string {
	t.Helper()
	conftest := sandboxtest.Program(t, programs.Conftest)
	arguments := append([]string{"test", objects, "-p", policy, "--all-namespaces", "-o", "json"}, flags...)
	output, exit := exec.CommandContext(t.Context(), conftest, arguments...).Output()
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
	sameFindings(t, want, "-f", objects, "--policies", policy)
}

// sameFindings runs check with the shortcuts, and without.
func sameFindings(t *testing.T, want []string, arguments ...string) {
	t.Helper()
	for _, flags := range [][]string{nil, {"--policy-no-shortcuts"}} {
		var report jsonReport
		harness.New(t).Run(t, slices.Concat([]string{"check", "-o", "json"}, arguments, flags)...).Expect(t, 1).Decode(t, &report)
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

func TestConftestsPoliciesJudgeObjectsThatNoClusterWouldTake(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	policy := p.WriteFile(t, "old.rego", "package old\n\nviolation contains input.kind if input.apiVersion == \"v1\"\n")
	objects := p.WriteFile(t, "objects.yaml", `apiVersion: v1
kind: BuildConfig
metadata: {name: web}
---
{apiVersion: v1, kind: RoleBinding}
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {hostNetwork: "true"}}
`)
	sameFindings(t, conftestFindings(t, policy, objects), "-f", objects, "--policies", policy)

	check := []string{"check", "-f", "objects.yaml", "--policies", policy}
	p.Run(t, check...).Expect(t, 1,
		"warning: objects.yaml:2: Kubernetes has no kind BuildConfig", "warning: objects.yaml:7: Pod/web", "3 denied")
	p.Run(t, append(check, "--policies", "builtin:baseline")...).Expect(t, 2, "no kind BuildConfig")
}

func TestCombineGivesAllObjectsAtOnce(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	policy := p.WriteFile(t, "together.rego", `package together

deny contains sprintf("%s in %s selects no Pod", [service.contents.metadata.name, service.path]) if {
	some service in input
	service.contents.kind == "Service"
	not service.contents.spec.selector.app in {pod.contents.metadata.name | some pod in input; pod.contents.kind == "Pod"}
}

warn contains sprintf("%d objects", [count(input)])
`)
	objects := p.WriteFile(t, "objects.yaml", plainPod+`---
{apiVersion: v1, kind: Service, metadata: {name: used}, spec: {selector: {app: plain}}}
---
{apiVersion: v1, kind: Service, metadata: {name: idle}, spec: {selector: {app: gone}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter2hunter2}}
`)
	sameFindings(t, conftestFindings(t, policy, objects, "--combine"), "-f", objects, "--policies", policy, "--combine")
	p.Run(t, "check", "-f", objects, "--policies", policy).Expect(t, 2, "only check --combine")

	p.WriteFile(t, "more/each.rego", "package each\n\ndeny contains \"a Pod\" if input.kind == \"Pod\"\n")
	p.WriteFile(t, "more/quotes.rego", "package quotes\n\ndeny contains input[_].contents.stringData.password\n")
	got := p.Run(t, "check", "-f", objects, "--policies", "more", "--combine").Expect(t, 1,
		"Pod/default/plain: [each]", "List/combined: [quotes]")
	if strings.Contains(got.Stdout, "hunter2") {
		t.Errorf("a Secret's value is in the report:\n%s", got)
	}
}
