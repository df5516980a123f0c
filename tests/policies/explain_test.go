package policies_test

import (
	"strings"
	"testing"

	"postern.dev/postern/tests/harness"
)

func TestCheckAndReplayExplain(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "pod.yaml", privilegedPod)
	p.Run(t, "check", "-f", "pod.yaml", "--explain").Expect(t, 1, "[baseline/privileged] denied", "privileged = true", "] passed")
	only := p.Run(t, "check", "-f", "pod.yaml", "--trace", "--explain-policy", "*/privileged").Expect(t, 1, "trace: ")
	if strings.Contains(only.Stdout, "] passed") {
		t.Errorf("want one policy explained, got %s", only)
	}
	p.Run(t, "check", "-f", "pod.yaml", "--explain", "-o", "json").Expect(t, 1, `"outcome": "denied"`)
	p.Run(t, "check", "-f", "pod.yaml", "--explain-policy", "privileged").Expect(t, 2, "no policy that is loaded is named privileged")

	p.WriteFile(t, "log", logOf(t, p, []string{"--decision-log-inputs"}, "validate", privilegedPod))
	p.Run(t, "replay", "log", "--explain", "1").Expect(t, 0, "log:1: denied: CREATE Pod/shop/web", "privileged = true")
	p.WriteFile(t, "template.yaml", ownerTemplate+"---"+ownerConstraint("Service"))
	p.Run(t, "replay", "log", "--explain", "1", "--policies", "template.yaml").
		Expect(t, 0, "it was judged by revision", "it would now be allowed", "did not match (kinds)")
	p.Run(t, "replay", "log", "--explain", "2").Expect(t, 2, `no decision in log has the uid "2"`)
}

func TestTooLittleCoverageFails(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "p/named.rego", "package named\n\ndeny contains \"no\" if {\n\tinput.request.name == \"bad\"\n}")
	p.WriteFile(t, "p/test.yaml", `{apiVersion: test.postern.dev/v1, kind: Test, cases: [
  {name: good, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: good}}, expect: {verdict: allowed}}]}`)
	p.Run(t, "test", "p", "--coverage").Expect(t, 0, "p/named.rego  1/2    50%       3", "1 passed, 0 failed")
	p.Run(t, "test", "p", "--min-coverage", "60", "-o", "junit").Expect(t, 1, `<testcase name="good"`, "50% is below 60%")
}
