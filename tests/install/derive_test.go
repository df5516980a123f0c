package install_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/tests/harness"
)

// render writes the manifests of a configuration into the folder deploy.
func render(t *testing.T, p harness.Postern, configuration string, flags ...string) objects {
	t.Helper()
	p.WriteFile(t, "postern.yaml", configuration)
	p.Run(t, append([]string{"manifests", "--out", "deploy"}, flags...)...).Expect(t, 0)
	return readFolder(t, p, "deploy")
}

func TestWebhooksFollowFromThePolicies(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		onError string
		flags   []string
		want    admissionv1.FailurePolicyType
	}{
		{"reject", nil, admissionv1.Fail},
		{"audit", nil, admissionv1.Ignore},
		{"reject", []string{"--shadow"}, admissionv1.Ignore},
		{"audit", []string{"--webhook-failure-policy=Fail"}, admissionv1.Fail},
	} {
		p := harness.New(t)
		p.WriteFile(t, "a.rego", "# METADATA\n# custom:\n"+
			"#   onError: "+c.onError+"\n#   match: {groups: [''], kinds: [Service], operations: [DELETE]}\npackage a\ndeny contains \"no\" if true")
		rendered := render(t, p, "policies: [a.rego]", c.flags...)
		webhook := find[admissionv1.ValidatingWebhookConfiguration](t, rendered, "ValidatingWebhookConfiguration/postern").Webhooks[0]
		if *webhook.FailurePolicy != c.want {
			t.Errorf("onError %s with %q gives %s", c.onError, c.flags, *webhook.FailurePolicy)
		}
		if got := fmt.Sprint(len(webhook.Rules), webhook.Rules[0].Operations, webhook.Rules[0].Resources); got != "1 [DELETE] [services]" {
			t.Errorf("the rules are %s", got)
		}
		if rendered.index("MutatingWebhookConfiguration/postern") >= 0 ||
			rendered.index("ValidatingWebhookConfiguration/postern") != len(rendered)-1 {
			t.Error("want one webhook, and that last")
		}
	}
}

func TestEachDeploymentTakesItsSettingsAndMeetsRestricted(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Binary = harness.Build(t, "examples/operator")
	rendered := render(t, p, "name: postern"+tuned)
	for _, name := range []string{"postern", "postern-provisioner", "postern-watcher", "postern-redis"} {
		find[appsv1.Deployment](t, rendered, "Deployment/"+name)
	}
	definition := rendered[rendered.index("CustomResourceDefinition/webapps.example.com")]
	if definition.GetAnnotations()["helm.sh/resource-policy"] != "keep" {
		t.Error("removing a Zarf package of these manifests would delete every WebApp")
	}
	p.Run(t, "check", "-f", "deploy", "--policies", "builtin:restricted").Expect(t, 0, " 0 denied, 0 with warnings")

	admission := find[appsv1.Deployment](t, rendered, "Deployment/postern").Spec.Template
	container := admission.Spec.Containers[0]
	rules := find[rbacv1.ClusterRole](t, rendered, "ClusterRole/postern-admission").Rules
	for what, holds := range map[string]bool{
		"labels, but not the selector's": admission.Labels["tier"] == "1" && admission.Labels["postern.dev/module"] == "postern",
		"annotations":                    admission.Annotations["note"] == "{{ not a template }} <é>",
		"resources, over the defaults": container.Resources.Limits.Memory().String() == "2Gi" &&
			container.Resources.Requests.Cpu().String() == "100m",
		"a variable in place of ours": len(slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool {
			return v.Name != "POSTERN_LISTEN"
		})) == 1,
		"volumes": admission.Spec.Volumes[2].Name == "logs" && container.VolumeMounts[2].MountPath == "/logs",
		"scheduling": admission.Spec.NodeSelector["pool"] == "system" && len(admission.Spec.Tolerations) == 1 &&
			admission.Spec.Affinity != nil,
		"a security context": *admission.Spec.SecurityContext.RunAsUser == 1000680000 && *admission.Spec.SecurityContext.RunAsNonRoot,
		"rules": slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
			return slices.Contains(rule.Resources, "nodes")
		}),
		"no replicas at all": *find[appsv1.Deployment](t, rendered, "Deployment/postern-provisioner").Spec.Replicas == 0,
	} {
		if !holds {
			t.Errorf("the install does not take %s", what)
		}
	}
}

func TestASecondRunKeepsSecretsAndFollowsChanges(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "policies/a.rego", "package a\ndeny contains \"no\" if false")
	p.WriteFile(t, "deploy/kustomization.yml", "the user's")
	const configuration = "policies: [builtin:baseline, policies]"
	first := render(t, p, configuration, "--with-redis")
	if diff := cmp.Diff(first, render(t, p, configuration, "--with-redis")); diff != "" {
		t.Errorf("the second run differs:\n%s", diff)
	}
	for _, file := range []string{"40-secrets.yaml", "90-webhooks.yaml"} {
		if info, err := os.Stat(filepath.Join(p.Dir, "deploy", file)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("others can read %s (%v)", file, err)
		}
	}

	hash := func(o objects) string {
		return find[appsv1.Deployment](t, o, "Deployment/postern").Spec.Template.Annotations["postern.dev/content-hash"]
	}
	p.WriteFile(t, "policies/a.rego", "package a\ndeny contains \"never\" if false")
	if hash(first) == hash(render(t, p, configuration, "--with-redis")) {
		t.Error("a changed policy does not roll the pods")
	}
	if render(t, p, configuration).index("Deployment/postern-redis") >= 0 ||
		readFile(t, p.Dir, "deploy", "kustomization.yml") != "the user's" {
		t.Error("want Redis's file removed, and the user's kept")
	}
	p.Run(t, "manifests", "--out", "deploy", "--format", "helm").Expect(t, 2, "secrets of another format")
}

func TestPoliciesArriveByteForByteAndCredentialsNotAtAll(t *testing.T) {
	t.Parallel()
	p := harness.New(t).With("HUB_TOKEN", "hunter2")
	files := map[string]string{
		"windows.rego":      "\ufeffpackage windows\r\ndeny contains \"no\" if false\r\n",
		"a b/Ünï.rego":      "package spaces\n# trailing space \n\n",
		"a/b/data.json":     `{"text": "` + strings.Repeat("a", 200<<10) + `"}`,
		"a/other/data.json": `{"text": "` + strings.Repeat("b", 200<<10) + `"}`,
	}
	for name, text := range files {
		p.WriteFile(t, "policies/"+name, text)
	}
	p.WriteFile(t, "policies/.env", "hunter2")
	p.WriteFile(t, "other.kubeconfig", "hunter2")
	rendered := render(t, p,
		"policies: [policies]\nforges: {hub: {kind: github, token: {env: HUB_TOKEN}}}\nclusters: {other: {kubeconfig: other.kubeconfig}}\n"+
			"consoleURL: https://example.com\nissuers: {staff: {url: 'https://example.com', audience: a, clientSecret: {env: OIDC_SECRET}}}")

	mounted := func(deployment string) map[string]string {
		found := map[string]string{}
		for _, source := range find[appsv1.Deployment](t, rendered, deployment).Spec.Template.Spec.Volumes[0].Projected.Sources {
			if source.Secret != nil {
				for _, item := range source.Secret.Items {
					found[item.Path] = "a secret"
				}
				continue
			}
			holder := find[corev1.ConfigMap](t, rendered, "ConfigMap/"+source.ConfigMap.Name)
			for _, item := range source.ConfigMap.Items {
				found[item.Path] = holder.Data[item.Key] + string(holder.BinaryData[item.Key])
			}
		}
		return found
	}
	admission, provisioner := mounted("Deployment/postern"), mounted("Deployment/postern-provisioner")
	for name, text := range files {
		if admission["files/policies.0/"+name] != text {
			t.Errorf("%s has changed on its way", name)
		}
	}
	for _, credential := range []string{"credentials/HUB_TOKEN", "credentials/OIDC_SECRET", "credentials/clusters.other.kubeconfig"} {
		if admission[credential] != "" || provisioner[credential] == "" || !strings.Contains(provisioner["postern.yaml"], ": "+credential) {
			t.Errorf("want %s to be read by the provisioner alone:\n%s", credential, provisioner["postern.yaml"])
		}
	}
	for name, text := range provisioner {
		if strings.Contains(text, "hunter2") || strings.HasPrefix(name, "files/clusters") {
			t.Errorf("%s holds a credential", name)
		}
	}
}

func TestZarfListsEveryImageAndFile(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "postern.yaml", "runners: {default: {namespace: runs, image: example.com/runner:1}}")
	for folder, flag := range map[string]string{"manifests": "--zarf-chart=false", "chart": "--zarf-chart"} {
		p.Run(t, "manifests", "--format", "zarf", "--out", folder, "--with-redis", "--image", "example.com/postern:1", flag).Expect(t, 0)
		var definition struct {
			Components []struct {
				Images    []string
				Manifests []struct{ Files []string }
				Charts    []struct{ LocalPath string }
			}
		}
		must.Succeed(t, yaml.Unmarshal([]byte(readFile(t, p.Dir, folder, "zarf.yaml")), &definition))
		component := definition.Components[0]
		if diff := cmp.Diff([]string{"example.com/postern:1", "example.com/runner:1", "redis:8.2-alpine"}, component.Images); diff != "" {
			t.Error(diff)
		}
		var listed []string
		for _, release := range component.Manifests {
			listed = append(listed, release.Files...)
		}
		for _, chart := range component.Charts {
			listed = append(listed, chart.LocalPath+"/Chart.yaml")
		}
		written, err := fs.Glob(os.DirFS(filepath.Join(p.Dir, folder)),
			map[string]string{"manifests": "manifests/*", "chart": "*/Chart.yaml"}[folder])
		if folder == "chart" {
			slices.Reverse(written) // the confinement is installed first
		}
		if err != nil || len(written) == 0 || !slices.Equal(written, listed) {
			t.Errorf("wrote %q, and lists %q (%v)", written, listed, err)
		}
	}
}

func TestALargeFileComesWithNotesForKubectlAndHelm(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "big/a.rego", "package a\ndeny contains 1 if false")
	p.WriteFile(t, "big/data.json", `{"text": "`+strings.Repeat("a", 400<<10)+`"}`)
	p.Run(t, "manifests", "--policies", "big", "--out", "deploy").
		Expect(t, 0, "data.json is larger than 160 KiB, so kubectl apply needs --server-side", "may not fit a release of Helm")
}

func TestBadInputIsRefusedAndWritesNothing(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ configuration, flag, want string }{
		{"", "--format=json", `"json" is not one of yaml, helm, zarf, lambda`},
		{"", "--image=https://example.com/postern", "is not an image reference"},
		{"", "--webhook-timeout-seconds=31", "31 is not from 1 to 30"},
		{"", "--redis=redis://:hunter2@cache", "holds a password"},
		{"", "--functions=tick", "there is nothing to install"},
		{"", "--policies=big", "data.json is larger than the 900 KiB"},
		{"policy: {key: private.pem}", "", "policy.key: private.pem holds a private key"},
		{"policies: [small]", "--out=small/deploy", "small/deploy lies within small"},
		{"", "--out=taken", "taken/20-rbac.yaml is in the way"},
		{"", "--out=newer", "has format 2"},
		{"install:\n  admission:\n    replica: 3", "", `postern.yaml:3: install.admission.replica: unknown key; did you mean "replicas"?`},
		{"install: {admission: {replicas: 0}}", "", "nothing would answer the webhooks"},
		{"install: {certificate: {source: secret}}", "", "needs the keys secret and caBundle"},
		{"install: {certificate: {source: secret, secret: a, caBundle: ca.pem}}", "", "holds no PEM certificate"},
		{"runners: {default: {namespace: postern-system, image: a}}", "", "give the runner a namespace of its own"},
		{"clusters: {other: {kubeconfig: a}}", "--format=lambda", "clusters.other.kubeconfig: a function's code is no place"},
	} {
		p := harness.New(t)
		for name, text := range map[string]string{
			"postern.yaml": c.configuration, "big/data.json": `{"text": "` + strings.Repeat("a", 1<<20) + `"}`,
			"private.pem":  "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----\n",
			"big/a.rego":   "package a\ndeny contains 1 if false",
			"small/a.rego": "package a\ndeny contains 1 if false", "taken/20-rbac.yaml": "", "newer/.postern-manifests": `{"format": 2}`,
		} {
			p.WriteFile(t, name, text)
		}
		result := p.Run(t, strings.Fields("manifests --out deploy "+c.flag)...).Expect(t, 2, c.want)
		if written, _ := filepath.Glob(filepath.Join(p.Dir, "*", "00-*")); len(written) > 0 || strings.Contains(result.String(), "hunter2") {
			t.Errorf("%s %s: wrote %q, with %s", c.configuration, c.flag, written, result)
		}
	}
}
