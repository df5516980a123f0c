package policies_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/policies"
	"postern.dev/postern/tests/harness"
)

type jsonReport struct {
	Objects []report.Object
	Summary report.Summary
}

func sameText(t *testing.T, want, got string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// asWindowsSavesIt is UTF-16 with a byte order mark and CRLF.
func asWindowsSavesIt(text string) string {
	var saved []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))) {
		saved = append(saved, byte(unit), byte(unit>>8))
	}
	return string(saved)
}

func TestCheckNamesTheFileAndLine(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "deploy/plain.yaml", plainPod)
	const finding = `:11: deny: Pod/default/web: [baseline/privileged] container "app": securityContext.privileged must not be true` + "\n\n"
	for _, saved := range []string{privilegedPod, asWindowsSavesIt(privilegedPod)} {
		p.WriteFile(t, "deploy/web.yaml", saved)
		sameText(t, "deploy/web.yaml"+finding+"2 objects: 1 denied, 0 with warnings\n", p.Run(t, "check", "-f", "deploy").Expect(t, 1).Stdout)
	}
	p.Run(t, "check", "-f", "deploy", "--exclude", "web.yaml").Expect(t, 0, "1 object: 0 denied")
	p.Run(t, "check", "-f", "deploy", "--ignored-namespaces", "def*").Expect(t, 0, "2 in ignored namespaces")
	p.Run(t, "check", "-f", "deploy/plain.yaml", "deploy/web.yaml").Expect(t, 1, "2 objects")
	p.Run(t, "check", "-f", "deploy", "-o", "sarif").Expect(t, 1, `"uri": "deploy/web.yaml"`, `"startLine": 11`, "No privileged containers")
	p.Run(t, "check", "-f", "deploy", "-o", "junit").Expect(t, 1, `tests="2" failures="1"`, "denied by baseline/privileged")

	p.Stdin = privilegedPod
	var got jsonReport
	p.Run(t, "check", "-f", "-", "-n", "shop", "-o", "json").Expect(t, 1).Decode(t, &got)
	want := jsonReport{Summary: report.Summary{Objects: 1, Denied: 1}, Objects: []report.Object{{
		APIVersion: "v1", Kind: "Pod", Namespace: "shop", Name: "web", File: "(standard input)", Line: 2,
		Findings: []report.Finding{{
			Finding: policies.Finding{
				Policy: "baseline/privileged", Action: "deny",
				Message: `container "app": securityContext.privileged must not be true`,
				Field:   "spec.containers[0].securityContext.privileged",
			},
			File: "(standard input)", Line: 11,
		}},
	}}}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(report.Finding{})); diff != "" {
		t.Error(diff)
	}
}

func TestCheckMutatesBeforeItValidates(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Stdin = fmt.Sprintf(plainDeployment, "web")
	p.Run(t, "check", "-f", "-", "--policies", "builtin:restricted").Expect(t, 1, "[restricted/seccomp]")
	p.Run(t, "check", "-f", "-", "--policies", "builtin:restricted", "--policies", "builtin:harden").Expect(t, 0,
		"--- Deployment/default/web\n", "\n+          runAsNonRoot: true\n", "1 object: 0 denied, 0 with warnings, 1 mutated")
}

func TestCheckAppliesPodConstraintsToWorkloads(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "web.yaml", fmt.Sprintf(plainDeployment, "web"))
	p.WriteFile(t, "policies/template.yaml", ownerTemplate)
	p.WriteFile(t, "policies/constraint.yaml", ownerConstraint("Pod", "enforcementAction: warn"))
	p.Run(t, "check", "-f", "web.yaml", "--policies", "policies").Expect(t, 0, "web.yaml:7: warn: Deployment/default/web: [owned]",
		"1 with warnings")
	p.Run(t, "check", "-f", "web.yaml", "--policies", "policies", "--fail-on-warn").Expect(t, 1)
}

func TestCheckReadsInventoryAndVariables(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "prod.rego", `# METADATA
# custom:
#   match: {kinds: [Pod], namespaceSelector: {matchLabels: {tier: prod}}}
package prod

deny contains sprintf("runs %s", [input.request.object.spec.containers[0].image])
`)
	p.WriteFile(t, "namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: prod}}}")
	p.WriteFile(t, "pod.yaml", strings.Replace(plainPod, "example.com/app:1", `"app:{{ postern.sha }}"`, 1))
	check := []string{"check", "-f", "pod.yaml", "-n", "shop", "--policies", "prod.rego"}
	p.Run(t, check...).Expect(t, 0)
	p.Run(t, append(check, "--inventory", "namespace.yaml")...).Expect(t, 1, "runs app:{{ postern.sha }}", "1 object")
	p.Run(t, append(check, "--inventory", "namespace.yaml", "--var", "sha=8202758")...).Expect(t, 1, "runs app:8202758")
	p.Run(t, append(check, "--var", "pr=1")...).Expect(t, 2, "pod.yaml:", "sha")
}

func exceptionUntil(date string) string {
	return `{apiVersion: postern.dev/v1, kind: Exception, metadata: {name: legacy},
  spec: {policies: [baseline/*], match: {names: [web]}, reason: it is being rewritten, expires: "` + date + `"}}`
}

func TestCheckHonoursAnExceptionUntilItExpires(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Stdin = privilegedPod
	check := []string{"check", "-f", "-", "--policies", "builtin:baseline", "--policies", "exception.yaml"}
	p.WriteFile(t, "exception.yaml", exceptionUntil("2999-01-01"))
	p.Run(t, check...).Expect(t, 0, "1 with exceptions")
	p.WriteFile(t, "exception.yaml", exceptionUntil("2020-01-01"))
	p.Run(t, check...).Expect(t, 1, "[baseline/privileged]")
}

func TestCheckShowsNoSecret(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Stdin = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter2-hunter2}}"
	p.WriteFile(t, "leaky.rego", `package leaky

patch contains {"op": "add", "path": "/data/copy", "value": input.request.object.data.password}

warn contains sprintf("it is %s", [base64.decode(input.request.object.data.password)])
`)
	for _, format := range []string{"text", "json", "sarif", "junit"} {
		result := p.Run(t, "check", "-f", "-", "--policies", "leaky.rego", "-o", format).Expect(t, 0, "it is [masked]")
		if output := result.String(); strings.Contains(output, "hunter2") || strings.Contains(output, "aHVudGVy") {
			t.Errorf("%s shows the password:\n%s", format, output)
		}
	}
}

func TestCheckWarnsOfWhatOnlyAClusterCouldRefuse(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Stdin = `apiVersion: apps/v1
kind: Deployment
metadata: {name: "web-{{ postern.shortSha }}"}
spec:
  replicas: "{{ postern.count | int }}"
  templat: {}
---
{apiVersion: networking.k8s.io/v1, kind: Ingres, metadata: {name: web}}`
	p.Run(t, "check", "-f", "-").Expect(t, 0, ":6: Deployment/web-", "spec.templat", "has no kind Ingres")
	p.Run(t, "check", "-f", "-", "--var", "sha=8202758abc").Expect(t, 2, `:5: spec.replicas: unknown variable "postern.count"`)
	p.Run(t, "check", "-f", "-", "--var", "sha=8202758abc", "--var", "count=2").Expect(t, 0, "Deployment/web-8202758:")
}

func TestCheckRefusesBadInput(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "pod.yaml", plainPod)
	p.WriteFile(t, "broken.yaml", "apiVersion: v1\nkind: Pod\nmetadata: [\n")
	p.WriteFile(t, "case.yaml", "apiVersion: v1\nkind: pod\n")
	p.WriteFile(t, "dot.yaml", "apiVersion: v1\nkind: Pod.\n")
	p.WriteFile(t, "group.yaml", "apiVersion: app/v1\nkind: Deployment\n")
	p.WriteFile(t, "core.yaml", "apiVersion: apps/v1\nkind: Pod\n")
	p.WriteFile(t, "plural.yaml", "apiVersion: apps/v1\nkind: Deployments\n")
	p.WriteFile(t, "typo.yaml", "apiVersion: v1\nkind: Pdo\n")
	p.WriteFile(t, "nameless.yaml", "apiVersion: v1\nkind: ConfigMap\n")
	p.WriteFile(t, "quoted.yaml", strings.Replace(privilegedPod, "privileged: true", `privileged: "true"`, 1))
	p.WriteFile(t, "exception.yaml", exceptionUntil("2999-01-01"))
	p.WriteFile(t, "empty/README.md", "")
	p.WriteFile(t, "bad.rego", "package bad\n\ndeny contains x\n")
	for want, arguments := range map[string][]string{
		"-f PATH":             {},
		"did you mean Pod?":   {"-f", "case.yaml"},
		"mean Deployment?":    {"-f", "plural.yaml"},
		"no kind Pdo in v1":   {"-f", "typo.yaml"},
		"a metadata.name":     {"-f", "nameless.yaml"},
		"true or false":       {"-f", "quoted.yaml"},
		"you mean apps/v1?":   {"-f", "group.yaml"},
		"did you mean v1?":    {"-f", "core.yaml"},
		"would pass":          {"-f", "pod.yaml", "--policies", "exception.yaml"},
		"dot.yaml:2:":         {"-f", "dot.yaml"},
		"missing.yaml":        {"-f", "missing.yaml"},
		"broken.yaml:":        {"-f", "broken.yaml"},
		"no objects in empty": {"-f", "empty"},
		"bad.rego:3:":         {"-f", "pod.yaml", "--policies", "bad.rego"},
		"not a built-in set":  {"-f", "pod.yaml", "--policies", "builtin:strict"},
		"is not one of":       {"-f", "pod.yaml", "-o", "xml"},
		"is not a namespace":  {"-f", "pod.yaml", "-n", "My Shop"},
	} {
		p.Run(t, append([]string{"check"}, arguments...)...).Expect(t, 2, want)
	}
}
