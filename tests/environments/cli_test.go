package environments_test

import (
	"net/http"
	"testing"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

func pod(image, extra string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n    - name: main\n      image: " + image + "\n" + extra
}

func TestTheCommandsWorkAloneAndThroughAGateway(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"alone", "through a gateway"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			p := harness.OnCluster(t)
			if mode != "alone" {
				gateway := p.Serve(t)
				p = p.With("POSTERN_GATEWAY", gateway.URL).With("POSTERN_GATEWAY_CA", gateway.Certificate.CertFile).With("KUBECONFIG", "")
				p.Run(t, "provision", "-f", ".", "--key", "a", "--shared", ".").Expect(t, 2, "never from a request")
			}
			provision := func(manifests string, flags ...string) harness.Result {
				p.WriteFile(t, "deploy/app.yaml", manifests)
				return p.Run(t, append([]string{"provision", "-f", "deploy", "--repo", repoOf(p), "--pr", "12"}, flags...)...)
			}
			provision(pod("nginx", "      securityContext: {privileged: true}\n")).Expect(t, 1, "deploy/app.yaml:8: Pod/web", "privileged")
			provision(pod("1.27", "")).Expect(t, 2, "deploy/app.yaml:7: Pod/web: spec.containers[0].image: must be a string")
			provision("kind: [").Expect(t, 2, "deploy/app.yaml:1")
			provision(pod("nginx", ""), "--var", "colour").Expect(t, 2, "NAME=VALUE")
			provision(configMap("settings", "{{ postern.colour }}"), "--var", "colour=a=b", "--dry-run").Expect(t, 0, "+  value: a=b", "1 to create")
			p.Run(t, "status").Expect(t, 0, "No environments")

			provision(pod(node.InvalidImage.Image(), ""), "--wait").Expect(t, 1, "failed", "InvalidImageName")
			provision(configMap("settings", "1")+"---\n"+pod(node.Pending.Image(), "  restartPolicy: Never\n"), "--wait", "--timeout", "1s").
				Expect(t, 1, "1/2 ready", "still provisioning after 1s")
			var e preview.Environment
			closed := configMap("settings", "1") + "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}}"
			provision(closed).Expect(t, 0, "Warning:     NetworkPolicy/closed: dropped")
			provision(closed, "--wait", "-o", "json").Expect(t, 0).Decode(t, &e)
			p.Run(t, "status", e.ID).Expect(t, 0, "ready", e.Namespace, "ConfigMap/settings", "Warning:     NetworkPolicy/closed")
			p.Run(t, "status", "unknown").Expect(t, 1, "there is no environment unknown")
			p.Run(t, "logs", "12").Expect(t, 1, "there is no environment 12; give its id")
			if extended := run(t, p, 0, "extend", e.ID, "--ttl", "100h"); !extended.ExpiresAt.After(*e.ExpiresAt) {
				t.Errorf("it still expires at %s", extended.ExpiresAt)
			}
			p.Run(t, "doctor").Expect(t, 0, "namespaces", "kinds may be written")

			second := run(t, p, 0, "provision", "-f", "deploy", "--repo", repoOf(p), "--pr", "14")
			var page preview.Page
			p.Run(t, "status", "--limit", "1", "-o", "json").Expect(t, 0).Decode(t, &page)
			p.Run(t, "status", "--limit", "1", "--continue", page.Continue).Expect(t, 0, second.ID)
			if len(page.Items) != 1 || page.Items[0].ID != e.ID {
				t.Errorf("the first page of one has %v", page.Items)
			}

			p.Run(t, "teardown").Expect(t, 2, "by its ID")
			p.Run(t, "teardown", "--repo", repoOf(p), "--pr", "13", "--wait").Expect(t, 0, "torn_down")
			p.Run(t, "teardown", "--repo", repoOf(p), "--pr", "12", "--wait").Expect(t, 0, e.ID, "torn_down")
		})
	}
}

func TestPlanRefusesAMistypedFieldAndWarnsOfAnUnknownOne(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "app.yaml", pod("nginx", "      tty: 'true'\n"))
	p.Run(t, "plan", "-f", "app.yaml").Expect(t, 2, "app.yaml:8: Pod/web: spec.containers[0].tty: must be true or false")
	p.WriteFile(t, "app.yaml", pod("nginx", "      ttyy: true\n"))
	p.Run(t, "plan", "-f", "app.yaml").Expect(t, 0, "warning: app.yaml:8: Pod/web: spec.containers[0].ttyy", "DEPENDS ON")
}

func TestTickEnforcesATTL(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	p.Stdin = configMap("settings", "1")
	e := run(t, p, 0, "provision", "-f", "-", "--key", string(p.Module), "--ttl", "1s")
	if expired := awaitStatus(t, p.Serve(t, "--tick-interval", "500ms"), e.ID, preview.TornDown); !expired.Expired {
		t.Errorf("got %+v", expired)
	}
}

func TestDoctorNamesWhatProvisioningLacks(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	p.WriteFile(t, "postern.yaml", "version: 1\nblueprints:\n  shop: {repo: acme/shop, copySecrets: [pull], shared: [missing]}\n")
	p.Run(t, "doctor").Expect(t, 1, "blueprint shop", "Secret pull", "missing")
	nobody := p.Cluster.As(t, p.Cluster.Token(t, p.Cluster.Namespace(t), "default"))
	p.On(nobody, p.Module).Run(t, "doctor").Expect(t, 1, "namespaces", "deployments")

	p.WriteFile(t, "postern.yaml", "version: 1\nblueprints:\n  shop: {repo: acme/shop, cluster: far}\n")
	p.Run(t, "status").Expect(t, 2, "blueprints.shop", `"far" is not an entry of clusters`)
}

func TestASecondGatewayAnswersForTheFirstsEnvironment(t *testing.T) {
	t.Parallel()
	p, redis := harness.OnCluster(t), sandboxtest.Redis(t)
	flags := []string{"--redis", redis.URL, "--status-max-age", "1h"}
	first, second := p.Serve(t, flags...), p.Serve(t, flags...)
	var e preview.Environment
	first.Call(t, http.MethodPost, environments, requestOf(p, 1, "a", configMap("one", "1"))).Expect(t, http.StatusOK).Decode(t, &e)
	path := environments + "/" + e.ID
	second.Call(t, http.MethodGet, path, nil).Expect(t, http.StatusOK, `"ready"`, `"one"`)

	first.Call(t, http.MethodPost, environments, requestOf(p, 1, "b", configMap("two", "1"))).Expect(t, http.StatusOK)
	second.Call(t, http.MethodGet, path, nil).Expect(t, http.StatusOK, `"ready"`, `"two"`)
	redis.Flush(t)
	first.Process.Kill()
	second.Call(t, http.MethodGet, path, nil).Expect(t, http.StatusOK, `"ready"`, `"two"`)

	second.Call(t, http.MethodGet, environments+"?limit=many", nil).Expect(t, http.StatusBadRequest, "limit")
	second.Call(t, http.MethodPost, environments, `{"key": "a", "shared": ["/etc"]}`).Expect(t, http.StatusBadRequest, "shared")
}
