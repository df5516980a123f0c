package gateway_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

func reviewOf(pod *corev1.Pod) map[string]any {
	return map[string]any{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": map[string]any{
		"uid": "review-1", "operation": "CREATE", "namespace": "default", "name": pod.Name, "object": pod,
		"kind":     map[string]string{"version": "v1", "kind": "Pod"},
		"resource": map[string]string{"version": "v1", "resource": "pods"},
	}}
}

// An answer is a reply without what differs from one environment, or one moment, to the next.
type answer struct {
	Case        string
	Status      int
	ContentType string
	Body        string
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)

// answers runs the one table of cases.
func answers(t *testing.T, api harness.Endpoint) (all []answer) {
	request := pullRequest(map[string]string{"settings.yaml": configMap})
	broken := request
	broken.Files = map[string]string{"bad.yaml": "kind: [\n"}
	privileged, err := json.Marshal(newPod("intruder", true))
	must.Succeed(t, err)
	denied := request
	denied.Files = map[string]string{"pod.json": string(privileged)}
	stranger := api
	stranger.Token = "wrong"

	var env environment
	for _, c := range []struct {
		name         string
		api          harness.Endpoint
		method, path string
		body         any
		status       int
		text         string
	}{
		{"mutated", api, http.MethodPost, api.WebhookPath("mutate") + "?timeout=30s", reviewOf(newPod("plain", false)),
			200, `"patchType":"JSONPatch"`},
		{"allowed", api, http.MethodPost, api.WebhookPath("validate"), reviewOf(newPod("plain", false)), 200, `"allowed":true`},
		{"denied", api, http.MethodPost, api.WebhookPath("validate"), reviewOf(newPod("intruder", true)), 200, "baseline/privileged"},
		{"broken review", api, http.MethodPost, api.WebhookPath("validate"), "{\xff", 400, "invalid"},
		{"wrong secret", api, http.MethodPost, "/v1/validate/wrong", reviewOf(newPod("plain", false)), 401, "unauthorized"},
		{"wrong token", stranger, http.MethodGet, environments, nil, 401, "unauthorized"},
		{"no route", api, http.MethodGet, "/v1/nothing", nil, 404, "not-found"},
		{"wrong method", api, http.MethodPut, "/v1/tick", nil, 405, ""},
		{"no environment", api, http.MethodGet, environments + "/absent-1-abcdef", nil, 404, "absent-1-abcdef"},
		{"provision", api, http.MethodPost, environments, request, 200, `"status":"ready"`},
		{"bad YAML", api, http.MethodPost, environments, broken, 400, "bad.yaml:"},
		{"denied set", api, http.MethodPost, environments, denied, 403, "baseline/privileged"},
		{"status", api, http.MethodGet, environments + "/ID", nil, 200, `"status":"ready"`},
		{"list", api, http.MethodGet, environments + "?repo=" + strings.ReplaceAll(request.Repo, "/", "%2F"), nil, 200, `"status":"ready"`},
		{"teardown", api, http.MethodDelete, environments + "/ID", nil, 202, `"status":"deleting"`},
	} {
		reply := c.api.Call(t, c.method, strings.ReplaceAll(c.path, "ID", env.ID), c.body)
		if reply.Status != c.status || !strings.Contains(reply.Body, c.text) {
			t.Errorf("%s: got %s, want %d and %s", c.name, reply, c.status, c.text)
		}
		if c.name == "provision" {
			reply.Decode(t, &env)
		}
		body := timestamp.ReplaceAllString(reply.Body, "TIME")
		if env.ID != "" {
			body = strings.NewReplacer(env.Namespace, "NAMESPACE", env.ID, "ID", strings.TrimPrefix(request.Repo, "acme/"), "REPO").Replace(body)
		}
		all = append(all, answer{c.name, reply.Status, reply.Header.Get("Content-Type"), body})
	}
	return all
}

func TestEchoAndLambdaGiveTheSameAnswers(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t).
		With("POSTERN_WEBHOOK_SECRET", harness.WebhookSecret).
		With("POSTERN_POLICIES", "builtin:baseline,"+sandboxtest.Repository(t, "examples", "policies"))
	want, lambda := answers(t, p.Serve(t).Endpoint), p.Lambda(t)
	for _, door := range []harness.FrontDoor{harness.FunctionURL, harness.APIGatewayV1, harness.APIGatewayV2, harness.ALB} {
		t.Run(string(door), func(t *testing.T) {
			if diff := cmp.Diff(want, answers(t, lambda.Behind(door))); diff != "" {
				t.Errorf("-Echo +Lambda:\n%s", diff)
			}
		})
	}
	lambda.Call(t, http.MethodGet, "/healthz", nil).Expect(t, http.StatusOK)
	lambda.Call(t, http.MethodGet, "/metrics", nil).Expect(t, http.StatusNotFound)
	if report := lambda.Invoke(t, `{"source": "aws.events", "detail-type": "Scheduled Event"}`); !strings.Contains(report, `"ok":true`) {
		t.Errorf("a scheduled event gives %s, want a tick's report", report)
	}
}

func TestABootstrapBuildsAKustomizationInACopyOfItself(t *testing.T) {
	t.Parallel()
	lambda := harness.OnCluster(t).Lambda(t)
	request := map[string]any{"key": "a", "dryRun": true, "files": map[string]string{
		"kustomization.yaml": "{namePrefix: built-, resources: [settings.yaml]}",
		"settings.yaml":      "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}",
	}}
	for range 2 { // The copy must not have taken the bootstrap's place in the runtime API.
		lambda.Call(t, http.MethodPost, "/v1/environments", request).Expect(t, http.StatusOK, "built-settings")
	}
}
