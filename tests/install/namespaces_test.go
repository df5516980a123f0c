package install_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

func TestNoFormOfTheInstallHoldsAUsersNamespace(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "postern.yaml", `runners: {default: {namespace: theirs, image: a}}
install:
  namespaceLabels: {istio-injection: disabled, postern.dev/module: stolen}
  namespaceAnnotations: {owner: platform}
  admission: {terminationGracePeriodSeconds: 90}`)
	for _, format := range []string{"yaml", "helm", "zarf", "lambda"} {
		p.Run(t, "manifests", "--format", format, "--out", format).Expect(t, 0, "Create any that is missing first: theirs")
	}

	for form, rendered := range map[string]objects{
		"manifests": readFolder(t, p, "yaml"), "Zarf": readFolder(t, p, "zarf/manifests"), "Lambda": readFolder(t, p, "lambda/cluster"),
		"Helm": parse(t, tool(t, p, programs.Helm).Run(t, "template", "any", "helm").Expect(t, 0).Stdout),
	} {
		if rendered.index("Namespace/theirs") >= 0 {
			t.Errorf("%s holds the user's namespace", form)
		}
		own := find[corev1.Namespace](t, rendered, "Namespace/postern-system")
		if own.Labels["istio-injection"] != "disabled" || !naming.DefaultModule.Owns(&own) || own.Annotations["owner"] != "platform" {
			t.Errorf("in %s the system namespace has %v and %v", form, own.Labels, own.Annotations)
		}
	}
	for name, want := range map[string]int64{"postern": 90, "postern-provisioner": 45} {
		pod := find[appsv1.Deployment](t, readFolder(t, p, "yaml"), "Deployment/"+name).Spec.Template.Spec
		if *pod.TerminationGracePeriodSeconds != want {
			t.Errorf("%s has %d seconds to stop", name, *pod.TerminationGracePeriodSeconds)
		}
	}
}

func TestReplacingFilesThatHeldAUsersNamespaceWarnsOfPruning(t *testing.T) {
	t.Parallel()
	for format, earlier := range map[string]struct{ file, text string }{
		"yaml": {"00-namespaces.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: postern-system, labels: {a: b}}}\n---\n" +
			"{apiVersion: v1, kind: Namespace, metadata: {name: theirs}}"},
		"helm": {"derived/module.yaml", "namespaces: [{name: postern-system, labels: {a: b}}, {name: theirs}]"},
	} {
		p := harness.New(t)
		write := []string{"manifests", "--format", format, "--out", "out"}
		p.Run(t, write...).Expect(t, 0)
		p.WriteFile(t, "out/"+earlier.file, "---\n"+earlier.text)
		p.Run(t, write...).Expect(t, 0, "these do not: theirs. A tool that prunes")
		if again := p.Run(t, write...).Expect(t, 0); strings.Contains(again.Stdout, "prunes") {
			t.Errorf("it warns of its own files: %s", again)
		}
	}
}

func TestInstallMakesAMissingNamespaceAndDoesNotOwnIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, "functions: [runs]\nrunners: {default: {image: a, namespace: MODULE-runs}}")
	s.removeNamespace(t, s.name+"-runs")
	s.Run(t, "install").Expect(t, 0)
	if made := get[*corev1.Namespace](t, s.Cluster, kubeclient.Namespaces, "", s.name+"-runs"); s.Module.Owns(made) {
		t.Errorf("it has the labels %v", made.Labels)
	}
}

func TestSomeNamespacesHaveAFailurePolicyOfTheirOwn(t *testing.T) {
	t.Parallel()
	for policy, flag := range map[string]string{"Fail": "OPEN", "Ignore": "CLOSED"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			url, publish := bundleService(t)
			s := newSite(t, "functions: [validate]\npolicy: {refresh: 1s}\npolicies: ['"+url+"']")
			usual, apart := s.Cluster.Namespace(t, s.Module.Labels()), s.Cluster.Namespace(t, s.Module.Labels())
			s.Postern = s.With("POSTERN_WEBHOOK_FAILURE_POLICY", policy).With("POSTERN_WEBHOOK_FAIL_"+flag+"_NAMESPACES", apart)
			s.applyManifests(t)
			closed, open := usual, apart
			if policy == "Ignore" {
				closed, open = apart, usual
			}

			sandboxtest.Eventually(t, func() error {
				_, err := s.tryPod(t.Context(), closed, false)
				return refusal(err, "failed calling webhook")
			})
			must.Get(s.tryPod(t.Context(), open, false))(t)

			// Once admission is up it judges both, also by rules that it adds.
			s.startAdmission(t, 1)
			publish("ConfigMap")
			for _, namespace := range []string{usual, apart} {
				configMap := "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: " + namespace + "}}"
				sandboxtest.Eventually(t, func() error {
					return refusal(create(t.Context(), s.Cluster.Client.DryRun(), configMap), "denied the request")
				})
			}
		})
	}
}

func TestSettingsOfNamespacesAreChecked(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	for setting, want := range map[string]string{
		"install: {webhooks: {failOpenNamespaces: [a], failClosedNamespaces: [a]}}": "both open and closed",
		"install: {webhooks: {failOpenNamespaces: [a-*]}}":                          "by their full names",
		"install: {namespaceLabels: {a: b c}}":                                      "install.namespaceLabels",
		"install: {watcher: {terminationGracePeriodSeconds: -1}}":                   "cannot be -1",
		"watch: {ignoredNamespaces: [^a]}":                                          "watch.ignoredNamespaces",
		"admission: {ignoredNamespaces: [^a]}":                                      "admission.ignoredNamespaces",
	} {
		p.WriteFile(t, "postern.yaml", setting)
		p.Run(t, "manifests", "--out", "deploy").Expect(t, 2, want)
	}
}
