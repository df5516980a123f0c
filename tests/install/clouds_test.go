package install_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

func (s site) widenRules(t *testing.T) {
	t.Helper()
	rule := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{"example.com"}, APIVersions: []string{"v1"}, Resources: []string{"octopi"}},
	}
	sandboxtest.Eventually(t, func() error {
		follower := webhook.Follower{
			Registration: webhook.Registration{Client: s.Cluster.Client, Module: s.Module}, Update: true,
			Wanted: func(context.Context) webhook.Rules {
				return webhook.Rules{Validate: []admissionv1.RuleWithOperations{rule}}
			},
			Log: slog.New(slog.DiscardHandler), Now: time.Now,
		}
		follower.Sync(t.Context())
		return follower.Err()
	})
}

func TestAnInstallHasWhatAKSAndEKSAndGKENeed(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
install:
  redis: {enabled: true}
  admission: {hostNetwork: true, port: 9443, priorityClassName: system-cluster-critical}`)
	s.applyManifests(t)
	written := readFolder(t, s.Postern, "deploy")

	webhooks := find[admissionv1.ValidatingWebhookConfiguration](t, written, "ValidatingWebhookConfiguration/"+s.name)
	if webhooks.Annotations["admissions.enforcer/disabled"] != "true" {
		t.Errorf("AKS would edit webhooks with the annotations %v", webhooks.Annotations)
	}

	admission := find[appsv1.Deployment](t, written, "Deployment/"+s.name).Spec
	pod, listen := admission.Template.Spec, corev1.EnvVar{Name: "POSTERN_LISTEN", Value: ":9443"}
	if !pod.HostNetwork || pod.DNSPolicy != corev1.DNSClusterFirstWithHostNet || admission.Strategy.RollingUpdate.MaxSurge.IntValue() != 0 ||
		pod.Containers[0].Ports[0].ContainerPort != 9443 || !slices.Contains(pod.Containers[0].Env, listen) {
		t.Errorf("admission is not on the nodes' port 9443: %+v", admission)
	}

	toRedis := find[networkingv1.NetworkPolicy](t, written, "NetworkPolicy/"+s.name+"-redis").Spec.Ingress[0]
	if len(toRedis.From) > 0 {
		t.Errorf("a node's address is not among %+v", toRedis.From)
	}

	quota := find[corev1.ResourceQuota](t, written, "ResourceQuota/"+s.name+"-critical-pods")
	if quota.Namespace != s.system || !slices.Contains(quota.Spec.ScopeSelector.MatchExpressions[0].Values, pod.PriorityClassName) {
		t.Errorf("GKE would start no pod under %+v", quota)
	}
	if done := s.run(t, "uninstall"); !slices.Contains(done, "delete ResourceQuota/MODULE-critical-pods") {
		t.Errorf("the quota was left: %q", done)
	}
}

func TestAZarfPackageLeavesOutZarfAndConfinesFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.Run(t, "manifests", "--format", "zarf", "--zarf-chart", "--out", "package").Expect(t, 0)
	helm := tool(t, s.Postern, programs.Helm)
	main := parse(t, helm.Run(t, "template", "any", "package/chart").Expect(t, 0).Stdout)
	webhooks := find[admissionv1.ValidatingWebhookConfiguration](t, main, "ValidatingWebhookConfiguration/"+s.name)
	if exempt := webhooks.Webhooks[0].NamespaceSelector.MatchExpressions[0].Values; !slices.Contains(exempt, "zarf") {
		t.Errorf("only %q are left out", exempt)
	}

	rendered := helm.Run(t, "template", "any", "package/confinement").Expect(t, 0).Stdout
	first := find[admissionv1.ValidatingAdmissionPolicy](t, parse(t, rendered), "ValidatingAdmissionPolicy/"+s.name+"-confinement")
	own := find[admissionv1.ValidatingAdmissionPolicy](t, main, "ValidatingAdmissionPolicy/"+s.name+"-provisioner")
	if first.Spec.String() != own.Spec.String() {
		t.Errorf("the first policy is %v, and the chart's %v", first.Spec, own.Spec)
	}
	s.Stdin = rendered
	tool(t, s.Postern, programs.Kubectl).Run(t, "apply", "--server-side", "--dry-run=server", "--filename", "-").
		Expect(t, 0, "validatingadmissionpolicybinding")
}

func TestAPluginThatTheImageLacksIsNamed(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "other.kubeconfig", `
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: a, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: /tools/sign-in}}}]
`)
	const clusters, problem = "clusters: {other: {kubeconfig: other.kubeconfig}}\n", "clusters.other: its kubeconfig runs /tools/sign-in"
	p.WriteFile(t, "postern.yaml", clusters)
	p.Run(t, "manifests", "--out", "deploy").Expect(t, 2, problem)
	p.Run(t, "manifests", "--out", "deploy", "--image", "example.com/mine:1").Expect(t, 0, problem)
	p.WriteFile(t, "postern.yaml", clusters+"install: {provisioner: {volumeMounts: [{name: tools, mountPath: /tools}]}}")
	if result := p.Run(t, "manifests", "--out", "deploy").Expect(t, 0); strings.Contains(result.String(), problem) {
		t.Errorf("a mounted plugin is named: %s", result)
	}
}
