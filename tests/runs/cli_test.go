package runs_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

func TestTheCommandDoesAJobHereAndThroughAGateway(t *testing.T) {
	f := newFixture(t, plainRunner)
	gateway := f.Serve(t)
	remote := harness.New(t).With("POSTERN_GATEWAY", gateway.URL).With("POSTERN_GATEWAY_CA", gateway.Certificate.CertFile)
	for name, p := range map[string]harness.Postern{"here": f.Postern, "remote": remote} {
		p.Run(t, "run", "submit", name, "--job", name, "-f", sandboxtest.Repository(t, "examples/runner/job.json"), "--wait").
			Expect(t, 0, "status: succeeded", "words: 7")
		p.Run(t, "run", "status", name, name, "-o", "json").Expect(t, 0, `"words": 7`)

		p.Stdin = "\ufeffjobId: other\r\nkind: lines\r\n"
		p.Run(t, "run", "submit", name, "-f", "-", "--wait").Expect(t, 1, "the only kind of job is words")
		p.Stdin = "jobId: a\ntext: [\n"
		p.Run(t, "run", "submit", name, "-f", "-").Expect(t, 2, "standard input:")
		p.Run(t, "run", "submit", name).Expect(t, 2, "needs a jobId")

		p.Run(t, "run", "release", name).Expect(t, 0, "is released")
		p.Run(t, "run", "status", name, name).Expect(t, 1, "Gone")
	}
}

func TestAnyRunnersJSONIsPrinted(t *testing.T) {
	t.Parallel()
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"status": "succeeded", "log": "a\/b \ud83d\ude00", "sum": 123456789012345678901234567890}`)
	}))
	defer gateway.Close()
	harness.New(t).Run(t, "run", "status", "r", "j", "--gateway", gateway.URL).Expect(t, 0, "a/b ", "sum: 123456789012345678901234567890\n")
}

func TestThePodHasAllThatItsRunnerGivesAndMeetsRestricted(t *testing.T) {
	f := newFixture(t, `
  default:
    namespace: %[1]s
    image: example.com/runner:1
    args: [--fast]
    user: 1000
    resources: {limits: {cpu: 2, memory: 1Gi}}
    serviceAccount: default
    nodeSelector: {pool: runs}
    tolerations: [{key: runs, operator: Exists}]
    imagePullSecrets: [registry]
    labels: {team: tools}
    env: {PRICE: $(five)}
    maxLifetime: 2h
`)
	f.Run(t, "run", "submit", "full", "--job", "a", "--kind", "words").Expect(t, 0)
	pod := f.expectPods(t, 1)[0]
	pod.APIVersion, pod.Kind, pod.ManagedFields = "v1", "Pod", nil
	text, err := json.Marshal(pod)
	must.Succeed(t, err)
	for _, want := range []string{
		`"args":["--fast"]`, `"runAsUser":1000`, `"limits":{"cpu":"2","memory":"1Gi"}`, `"automountServiceAccountToken":true`,
		`"nodeSelector":{"pool":"runs"}`, `{"key":"runs","operator":"Exists"}`, `"imagePullSecrets":[{"name":"registry"}]`, `"team":"tools"`,
		`{"name":"PORT","value":"8080"},{"name":"POSTERN_RUN","value":"full"},{"name":"PRICE","value":"$$(five)"}`,
		`"activeDeadlineSeconds":7200`,
	} {
		if !strings.Contains(string(text), want) {
			t.Errorf("the pod lacks %s:\n%s", want, text)
		}
	}
	f.Run(t, "check", "--policies", "builtin:restricted", "-f", f.WriteFile(t, "pod.json", string(text))).Expect(t, 0)
}

func TestDoctorTriesEachRunner(t *testing.T) {
	f := newFixture(t, plainRunner)
	f.Run(t, "doctor").Expect(t, 0, "runner default", "pods/proxy in "+f.namespace)
	f.expectPods(t, 0)

	f.WriteFile(t, "postern.yaml",
		"runners:\n  lost: {namespace: "+f.namespace+", image: x, serviceAccount: absent}\n  barred: {namespace: default, image: x}")
	f.Run(t, "doctor").Expect(t, 1, `serviceaccount "absent" not found`, "RBAC does not allow get, create")
}

func TestConfigurationIsCheckedBeforeAnyCall(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Run(t, "run", "release", "r").Expect(t, 2, "no runner is configured")
	example := sandboxtest.Repository(t, "examples/runner/postern.yaml")
	p.Run(t, "run", "release", "r", "--config", example).Expect(t, 3, "no cluster is configured")
	p.WriteFile(t, "postern.yaml", "runners:\n  default:\n    namespace: runs\n    imag: x\n")
	p.Run(t, "run", "release", "r").Expect(t, 2, "postern.yaml:4", `did you mean "image"`)
}
