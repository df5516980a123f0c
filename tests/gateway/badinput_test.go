package gateway_test

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/sandbox"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

const badYAML = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n\tlabels: {}\n"

// expectNothingWritten relies on this: all that a module writes is in a namespace that it labels.
func expectNothingWritten(t *testing.T, p harness.Postern) {
	t.Helper()
	made, err := kubeclient.For[*corev1.Namespace](p.Cluster.Client, kubeclient.Namespaces).
		Collect(t.Context(), kubeclient.ListOptions{LabelSelector: p.Module.Selector()})
	must.Succeed(t, err)
	for _, namespace := range made {
		t.Errorf("Namespace/%s was created", namespace.Name)
	}
}

func TestABadRequestIsAProblemThatNamesItsCause(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	api := p.Serve(t).Endpoint
	privileged, err := json.Marshal(newPod("intruder", true))
	must.Succeed(t, err)
	beside := func(name, text string) provisionRequest {
		return pullRequest(map[string]string{"good.yaml": configMap, name: text})
	}
	endless := make([]byte, 2*source.MaxBytes) // refused by its length alone

	for name, c := range map[string]struct {
		path   string
		body   any
		status int
		causes []string
	}{
		"an empty review":      {"/v1/validate", "", 400, nil},
		"a review cut short":   {"/v1/mutate", `{"request": {"uid"`, 400, nil},
		"no request":           {"/v1/validate", `{"kind": "AdmissionReview"}`, 400, []string{"request"}},
		"an oversized review":  {"/v1/validate", endless, 413, []string{"limit"}},
		"an oversized request": {environments, endless, 413, []string{"limit"}},
		"broken JSON":          {environments, "{\n\"repo\": acme\n}", 400, []string{"line 2"}},
		"a mistyped field":     {environments, `{"pr": "twelve"}`, 400, []string{"pr"}},
		"a misspelt field":     {environments, `{"dryrn": true}`, 400, []string{"dryrn"}},
		"bad YAML":             {environments, beside("bad.yaml", badYAML), 400, []string{"bad.yaml:"}},
		"no kind": {environments, beside("odd.yaml", "# one\napiVersion: v1\nmetadata: {name: a}\n"),
			400, []string{"odd.yaml:2", "kind"}},
		"an unknown variable": {environments, beside("var.yaml",
			strings.ReplaceAll(configMap, "settings", "b")+"data:\n  a: '{{ postern.shaa }}'\n"),
			400, []string{"var.yaml:5", "shaa"}},
		"a denied pod": {environments, beside("pod.json", string(privileged)), 403, []string{"pod.json:1", "baseline/privileged"}},
	} {
		t.Run(name, func(t *testing.T) {
			large := api
			large.Header = http.Header{"Expect": {"100-continue"}} // or the refusal could race with the upload
			reply := large.Call(t, http.MethodPost, c.path, c.body).Expect(t, c.status, c.causes...)
			var problem struct{ Detail string }
			reply.Decode(t, &problem)
			if problem.Detail == "" || reply.Header.Get("Content-Type") != "application/problem+json" {
				t.Errorf("%s is not a problem document with a detail", reply)
			}
		})
	}
	for _, token := range []string{"", "wrong", harness.APIToken + "0"} {
		api.Token = token
		api.Call(t, http.MethodPost, environments, beside("empty.yaml", "")).Expect(t, http.StatusUnauthorized, "token")
	}
	expectNothingWritten(t, p)
}

func TestABadCommandNamesItsCauseAndExitsByItsKind(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	p.WriteFile(t, "app/good.yaml", configMap)
	p.WriteFile(t, "broken/good.yaml", configMap)
	p.WriteFile(t, "broken/bad.yaml", badYAML)
	p.WriteFile(t, "policies/typo.rego", "package typo\n\ndeny contains message if {\n"+
		"\tinput.request.object.kind == \"Pod\"\n\tmessage := sprintff(\"no\", [])\n}\n")
	provision := func(args ...string) []string {
		return append([]string{"provision", "--repo", "acme/" + sandboxtest.Unique("shop"), "--pr", "1"}, args...)
	}

	p.Run(t, provision("-f", "broken")...).Expect(t, 2, "bad.yaml:")
	p.Run(t, provision("-f", "absent")...).Expect(t, 2, "absent")
	p.Run(t, provision("-f", "app", "--policies", "policies")...).Expect(t, 2, "typo.rego:5", "sprintff")
	p.Run(t, "serve", "--listen", "127.0.0.1:0", "--policies", "policies").Expect(t, 2, "typo.rego:5", "sprintff")

	gateway := p.Serve(t)
	wrong := p.With("POSTERN_API_TOKEN", "not-the-token-0123456789abcdef0123")
	refused := wrong.Run(t, provision("-f", "app", "--gateway", gateway.URL, "--gateway-ca", gateway.Certificate.CertFile)...).
		Expect(t, 3, "token")
	if strings.Contains(refused.String()+gateway.Process.Output(), "not-the-token") {
		t.Error("the wrong token was printed or logged")
	}
	expectNothingWritten(t, p)
}

func TestAnUnreachableClusterIsNamedAndAdmissionGoesOn(t *testing.T) {
	t.Parallel()
	p, nobody := harness.New(t), loopback.Address(sandboxtest.FreePort(t))
	kubeconfig := filepath.Join(p.Dir, "kubeconfig")
	must.Succeed(t, sandbox.WriteKubeconfig(kubeconfig, kubeclient.Config{Server: "https://" + nobody, Token: "unused"}))
	p = p.With("KUBECONFIG", kubeconfig)

	p.Run(t, "provision", "-f", p.WriteFile(t, "app.yaml", configMap), "--repo", "acme/shop", "--pr", "1").
		Expect(t, 3, nobody, "connection refused")
	p.Run(t, "status").Expect(t, 3, nobody, "connection refused")

	api := p.Serve(t).Endpoint
	api.Call(t, http.MethodPost, environments, pullRequest(map[string]string{"app.yaml": configMap})).
		Expect(t, http.StatusServiceUnavailable, nobody)
	api.Call(t, http.MethodPost, "/v1/validate", reviewOf(newPod("intruder", true))).Expect(t, http.StatusOK, "baseline/privileged")
}
