package install_test

import (
	"context"
	"encoding/base64"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/admission/webhook/certificate"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/kubeclient"
)

const firstWebhookSecret = "thewebhooksecretthatthefirstreleasemade"

// firstReleaseSecrets are an install's Secrets as the first release wrote them, both in the system namespace.
func (s site) firstReleaseSecrets(authority *certificate.Authority) string {
	encode := base64.StdEncoding.EncodeToString
	const metadata = `namespace: MODULE-system, labels: {postern.dev/module: MODULE, postern.dev/installed: "true"}`
	return s.named(`---
{apiVersion: v1, kind: Secret, metadata: {name: MODULE-secrets, ` + metadata + `}, type: Opaque,
  data: {webhookSecret: ` + encode([]byte(firstWebhookSecret)) + `}}
---
{apiVersion: v1, kind: Secret, metadata: {name: MODULE-ca, annotations: {postern.dev/format: "1"}, ` + metadata + `},
  type: kubernetes.io/tls, data: {tls.crt: ` + encode(authority.CertPEM) + `, tls.key: ` + encode(authority.KeyPEM) + `}}`)
}

func TestAnUpgradeMovesAdmissionsSecretsOutOfTheProvisionersReach(t *testing.T) {
	t.Parallel()
	for name, upgrade := range map[string]func(*testing.T, site){
		"postern install": func(t *testing.T, s site) {
			kubectl := tool(t, s.Postern, programs.Kubectl)
			kubectl.Run(t, "apply", "--server-side", "--field-manager=postern-install", "--filename", "deploy").Expect(t, 0)
			s.installUnanswered(t)
			s.startAdmission(t, 1)
			s.run(t, "install")
		},
		"Helm": func(t *testing.T, s site) {
			helm := tool(t, s.Postern, programs.Helm).With("HELM_NAMESPACE", s.Cluster.Namespace(t))
			t.Cleanup(func() { _ = child.Run(context.Background(), helm.Command("uninstall", s.name, "--ignore-not-found")) })
			s.WriteFile(t, "first/Chart.yaml", "{apiVersion: v2, name: first, version: 0.1.0}")
			for _, file := range []string{"00-namespaces.yaml", "40-secrets.yaml"} {
				s.WriteFile(t, "first/templates/"+file, readFile(t, s.Dir, "deploy", file))
			}
			helm.Run(t, "install", s.name, "first").Expect(t, 0)
			s.Run(t, "manifests", "--out", "chart", "--format", "helm").Expect(t, 0)
			helm.Run(t, "upgrade", s.name, "chart").Expect(t, 0)
		},
		"plain manifests": func(t *testing.T, s site) {
			kubectl := tool(t, s.Postern, programs.Kubectl)
			kubectl.Run(t, "apply", "--filename", "deploy").Expect(t, 0)
			s.Run(t, "manifests", "--out", "deploy").Expect(t, 0)
			kubectl.Run(t, "apply", "--filename", "deploy").Expect(t, 0, "failed to find any PEM data") // The manual tells of this warning.
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "policies: [builtin:baseline]")
			authority := must.Get(certificate.NewAuthority("first", time.Now(), 24*time.Hour))(t)
			s.WriteFile(t, "deploy/00-namespaces.yaml", s.named(
				"---\n{apiVersion: v1, kind: Namespace, metadata: {name: MODULE-system, labels: {postern.dev/module: MODULE}}}"))
			s.WriteFile(t, "deploy/40-secrets.yaml", s.firstReleaseSecrets(authority))
			s.WriteFile(t, "deploy/.postern-manifests", `{"format": 1, "files": ["00-namespaces.yaml", "40-secrets.yaml"]}`)
			upgrade(t, s)

			key := get[*corev1.Secret](t, s.Cluster, kubeclient.Secrets, s.Module.StoreNamespace(), s.name+"-ca").Data["tls.key"]
			if string(key) != string(authority.KeyPEM) || s.secret(t, "webhookSecret") != firstWebhookSecret {
				t.Error("the upgrade did not keep the authority and the webhook secret")
			}
			provisioner := s.Cluster.As(t, s.Cluster.Token(t, s.system, s.name+"-provisioner")).Client
			readable := kubeclient.For[*corev1.Secret](provisioner, kubeclient.Secrets).In(s.system)
			for _, secret := range must.Get(readable.Collect(t.Context(), kubeclient.ListOptions{}))(t) {
				for field, value := range secret.Data {
					if strings.Contains(string(value), firstWebhookSecret) || strings.Contains(string(value), "PRIVATE KEY") {
						t.Errorf("the provisioner can read %s of %s", field, secret.Name)
					}
				}
			}
		})
	}
}
