package compatibility_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// helm upgrade --reuse-values takes the earlier chart's values.yaml in place of the new one's.
func TestTheChartNeedsNoValueThatTheReleaseLacked(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	helm := p
	helm.Binary = sandboxtest.Program(t, programs.Helm)
	render := []string{"template", "any", "chart", "--set", "redis.enabled=true,certificate.source=cert-manager",
		"--set", "secrets.apiToken=a,secrets.monitorToken=b,secrets.redisPassword=c,secrets.webhookSecret=d"}

	p.Run(t, "manifests", "--format", "helm", "--out", "chart").Expect(t, 0)
	want := helm.Run(t, render...).Expect(t, 0).Stdout
	keepReleasedValues(t, p)
	if diff := cmp.Diff(want, helm.Run(t, render...).Expect(t, 0).Stdout); diff != "" {
		t.Errorf("(-today's values +the release's):\n%s", diff)
	}

	p.WriteFile(t, "postern.yaml", "audit: {interval: 1h}")
	p.Run(t, "manifests", "--format", "helm", "--out", "chart").Expect(t, 0)
	keepReleasedValues(t, p)
	helm.Run(t, render...).Expect(t, 1, "no auditor", "--reset-then-reuse-values")
}

// keepReleasedValues removes from the chart's values.yaml each key, of the first two levels, that the release did not have.
func keepReleasedValues(t *testing.T, p harness.Postern) {
	t.Helper()
	released := string(must.Get(os.ReadFile("testdata/released/helm-values.txt"))(t))
	var values map[string]any
	must.Succeed(t, yaml.Unmarshal(must.Get(os.ReadFile(filepath.Join(p.Dir, "chart", "values.yaml")))(t), &values))

	isNew := func(path string) bool { return !strings.Contains(released, "$."+path+" may be") }
	maps.DeleteFunc(values, func(key string, _ any) bool { return isNew(key) })
	for name, value := range values {
		section, _ := value.(map[string]any)
		maps.DeleteFunc(section, func(key string, _ any) bool { return isNew(name + "." + key) })
	}
	p.WriteFile(t, "chart/values.yaml", string(must.Get(yaml.Marshal(values))(t)))
}
