package bench_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/tests/harness"
)

// celChecks are each asked of every container, c. NUMBER makes each policy's text its own. Two read what is new in every pod.
var celChecks = []string{
	"!c.image.endsWith(':withdrawn-NUMBER')",
	"c.name.matches('^[a-z][a-z0-9-]*$') && c.name != 'debug-NUMBER'",
	"!has(c.ports) || c.ports.all(port, !has(port.hostPort) || port.hostPort == NUMBER)",
	"!has(c.env) || c.env.all(variable, !variable.name.lowerAscii().contains('password_NUMBER'))",
	"quantity(c.resources.limits.memory).isLessThan(quantity('1NUMBER00Mi'))",
	"c.?securityContext.?capabilities.?add.orValue([]).all(name, name == 'CAPABILITY_NUMBER')",
	"c.?securityContext.?runAsUser.orValue(object.spec.securityContext.runAsUser) > NUMBER",
	"!has(c.command) || !('sudo-NUMBER' in c.command)",
	"has(c.readinessProbe) && c.readinessProbe.periodSeconds < 60 + NUMBER",
	"has(c.startupProbe) || 'example.com/starts-at-once-NUMBER' in object.metadata.labels", // every pod fails this one
}

const celPolicy = `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: check-NUMBER}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  variables: [{name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}]
  validations:
  - expression: %q
    messageExpression: "object.metadata.name + ' fails check NUMBER'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: check-NUMBER}
spec: {policyName: check-NUMBER, validationActions: [Warn]}
`

func celPolicies(count int) string {
	var text strings.Builder
	for n := range count {
		policy := fmt.Sprintf(celPolicy, "variables.containers.all(c, "+celChecks[n%len(celChecks)]+")")
		text.WriteString(strings.ReplaceAll(policy, "NUMBER", fmt.Sprint(n)))
	}
	return text.String()
}

func BenchmarkGrowthOfCELPolicies(b *testing.B) {
	reviews := podReviewsAlone(b)
	atSizes(b, 50, func(b *testing.B, size int) {
		postern := harness.New(b)
		folder := filepath.Dir(postern.WriteFile(b, "policies/checks.yaml", celPolicies(size)))
		quick := validator(postern.Serve(b, "--policies", folder))
		plain := validator(postern.Serve(b, "--policies", folder, "--policy-no-shortcuts"))
		for _, review := range reviews {
			got, want := must.Get(quick.ask(review))(b).Warnings, must.Get(plain.ask(review))(b).Warnings
			if len(want) != size/len(celChecks) || !slices.Equal(got, want) {
				b.Fatalf("one check in ten should warn, but the warnings are %q, and with no shortcuts %q", got, want)
			}
		}
		b.ReportMetric(quick.cpuPerReview(b, reviews, true), "µs-every-pod-new")
		b.ReportMetric(quick.cpuPerReview(b, reviews, false), "µs-replicas")
		b.ReportMetric(plain.cpuPerReview(b, reviews, true), "µs-no-shortcuts")
		b.ReportMetric(peakMiB(b, quick.process), "MiB")
	})
}
