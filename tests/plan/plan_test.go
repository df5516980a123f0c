// Package plan_test runs the built binary's plan command.
package plan_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/plan"
	"postern.dev/postern/tests/harness"
)

type printed struct {
	Namespace    string
	Declarations []plan.Declaration
	Changes      []plan.Change
}

func (p printed) object(t *testing.T, id string) *unstructured.Unstructured {
	t.Helper()
	for _, declaration := range p.Declarations {
		if declaration.ID == id {
			return declaration.Object()
		}
	}
	t.Fatalf("the plan has no %s", id)
	return nil
}

const (
	configuration = `version: 1
blueprints:
  shop:
    repo: acme/shop
    path: deploy
    exclude: [old]
    images: {web: "example.com/web:{{ postern.shortSha }}"}
    resourceQuota: {hard: {pods: 10}}
    limitRange: {limits: [{type: Container, default: {cpu: 100m}}]}
    networkPolicy: {podSelector: {}, policyTypes: [Ingress]}
    copySecrets: [pull]
    url:
      host: "{{ postern.id }}.preview.example.com"
      expose: {service: web}
`
	application = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: production
  labels: {commit: {{ postern.shortSha }}}
  annotations: {postern.dev/depends-on: Secret/db}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}]}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80, nodePort: 31000}]}
---
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: hunter2}
`
)

func shop(t *testing.T) harness.Postern {
	t.Helper()
	p := harness.New(t)
	p.WriteFile(t, "postern.yaml", configuration)
	p.WriteFile(t, "deploy/app.yaml", application)
	return p
}

func TestEveryFormatIsStableAndFreeOfCredentials(t *testing.T) {
	t.Parallel()
	p := shop(t)
	for format, want := range map[string]string{
		"text":    `Deployment/web: metadata.namespace: "production" becomes "pr-shop-12-`,
		"json":    `"commit": "8202758"`,
		"yaml":    "# Secret/db: left out: its values are hidden",
		"mermaid": "n4 --> n6",
	} {
		arguments := []string{"plan", "--blueprint", "shop", "--pr", "12", "--sha", "8202758abc", "-o", format}
		first, second := p.Run(t, arguments...).Expect(t, 0, want), p.Run(t, arguments...)
		if diff := cmp.Diff(first.Stdout, second.Stdout); diff != "" || strings.Contains(first.String(), "hunter2") {
			t.Errorf("%s is unstable or shows the password:\n%s\n%s", format, diff, first)
		}
	}
}

func TestKubectlAppliesTheYAML(t *testing.T) {
	t.Parallel()
	cluster, program := sandboxtest.Shared(t), sandboxtest.Program(t, programs.Kubectl)
	kubectl := func(stdin string, arguments ...string) string {
		t.Helper()
		command := exec.Command(program, append([]string{"--kubeconfig", cluster.Kubeconfig, "--cache-dir", t.TempDir()}, arguments...)...)
		command.Stdin = strings.NewReader(stdin)
		output, err := command.CombinedOutput()
		if err != nil {
			t.Errorf("kubectl %s: %v\n%s", arguments, err, output)
		}
		return string(output)
	}
	p := shop(t)
	arguments := []string{"plan", "--blueprint", "shop", "--key", sandboxtest.Unique("plan"), "--sha", "1e10234", "--show-secrets", "-o"}
	var planned printed
	p.Run(t, append(arguments, "json")...).Expect(t, 0).Decode(t, &planned)

	defer kubectl("", "delete", "namespace", planned.Namespace, "--wait=false")
	applied := kubectl(p.Run(t, append(arguments, "yaml")...).Expect(t, 0).Stdout, "apply", "--server-side", "-f", "-")
	if got := strings.Count(applied, "serverside-applied"); got != 8 {
		t.Errorf("kubectl applied %d objects, not 8:\n%s", got, applied)
	}
	got := kubectl("", "-n", planned.Namespace, "get", "deployment", "web", "-o", "jsonpath={.metadata.labels.commit} {..image}")
	if got != "1e10234 example.com/web:1e10234" {
		t.Errorf("the Deployment has %q", got)
	}
}

func TestABlueprintsExcludeHoldsForGivenPaths(t *testing.T) {
	t.Parallel()
	p := shop(t)
	p.WriteFile(t, "deploy/old/values.yaml", "replicas: 1")
	p.Run(t, "plan", "-f", "deploy", "--sha", "a").Expect(t, 2, "deploy/old/values.yaml:1: the object has no apiVersion")
	p.Run(t, "plan", "-f", "deploy", "--sha", "a", "--blueprint", "shop").Expect(t, 0, "Deployment/web")
}

func TestBadInputExitsByItsKind(t *testing.T) {
	t.Parallel()
	p := shop(t)
	p.WriteFile(t, "cycle.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {postern.dev/depends-on: Pod/a}}}")
	p.WriteFile(t, "volume.yaml", "{apiVersion: v1, kind: PersistentVolume, metadata: {name: a}}")
	p.WriteFile(t, "other.yaml", "{apiVersion: v1, kind: Service, metadata: {name: web}}")
	p.Run(t, "plan", "-f", "cycle.yaml").Expect(t, 2, "cycle.yaml:1: dependency cycle: Pod/a -> Pod/a")
	p.Run(t, "plan", "-f", "volume.yaml").Expect(t, 1, "volume.yaml:1: PersistentVolume/a: the kind PersistentVolume is cluster-scoped")
	p.Run(t, "plan", "-f", "deploy").Expect(t, 2,
		`deploy/app.yaml:6: metadata.labels.commit: unknown variable "postern.shortSha"; no sha was given`)
	p.Run(t, "plan", "-f", "deploy", "other.yaml", "--sha", "a").Expect(t, 2,
		"other.yaml:1: Service/web: also defined, differently, at deploy/app.yaml:14")
	p.Run(t, "plan", "-f", "gone").Expect(t, 2, "gone: no such file or folder")
	p.Run(t, "plan", "--blueprint", "shop", "--repo", "acme/other", "--pr", "1").Expect(t, 2,
		`blueprint shop is for acme/shop, not "acme/other"`)
	p.Run(t, "plan", "--blueprint", "gone").Expect(t, 2, `there is no blueprint "gone"`)
}
