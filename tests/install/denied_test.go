package install_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/infra/installer"
	"postern.dev/postern/internal/fault/must"
)

func TestInstallNamesTheRunningWorkloadsThatItWouldDeny(t *testing.T) {
	t.Parallel()
	const functions = "functions: [mutate, validate]\n"
	s := newSite(t, functions+"policies: [builtin:restricted, builtin:harden]")
	covered, uncovered := s.Cluster.Namespace(t, s.Module.Labels()), s.Cluster.Namespace(t)
	const mendable, onHost = "containers: [{name: a, image: a}]", "hostPID: true, containers: [{name: a, image: a}]"
	workload := func(kind, namespace, name, labels, pod string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: %s, name: %s, labels: {%s}},
			spec: {selector: {matchLabels: {app: %[3]s}}, template: {metadata: {labels: {app: %[3]s}}, spec: {%[5]s}}}}`,
			kind, namespace, name, labels, pod)
	}
	for _, manifest := range []string{
		workload("Deployment", covered, "agent", "", onHost),
		workload("Deployment", covered, "web", "", mendable),
		workload("DaemonSet", covered, "network", "app: network", onHost),
		workload("DaemonSet", uncovered, "storage", "", onHost),
		"{apiVersion: v1, kind: Pod, metadata: {namespace: " + covered + ", name: debug}, spec: {" + onHost + "}}",
	} {
		must.Succeed(t, create(t.Context(), s.Cluster.Client, manifest))
	}
	// No process answers for the pods, so each install stops short of the webhooks.
	install := func(flags ...string) (denied []string, warning string) {
		result := s.Run(t, append([]string{"install", "--timeout=1ms", "-o", "json"}, flags...)...).Expect(t, 3)
		var report installer.Report
		result.Decode(t, &report)
		for _, workload := range report.Denied {
			denied = append(denied, fmt.Sprint(workload.Kind, "/", workload.Name, " ", workload.Exception.Spec.Policies))
		}
		return denied, result.Stderr
	}

	denied, warning := install()
	const why = " [baseline/host-namespaces]"
	if diff := cmp.Diff([]string{"DaemonSet/network" + why, "Deployment/agent" + why, "Pod/debug" + why}, denied); diff != "" {
		t.Fatalf("%s\n%s", diff, warning)
	}
	for _, want := range []string{"DaemonSet/" + covered + "/network\n", "--shadow", "ignoredNamespaces: " + covered + "\n"} {
		if !strings.Contains(warning, want) {
			t.Errorf("want %q in:\n%s", want, warning)
		}
	}

	_, exceptions, _ := strings.Cut(warning, "---\n")
	exceptions, _, _ = strings.Cut(exceptions, "...\n")
	s.WriteFile(t, "exceptions.yaml", exceptions)
	for _, advice := range [][]string{
		{"--shadow"}, {"--ignored-namespaces", covered}, {"--policies", "builtin:restricted,builtin:harden,exceptions.yaml"},
	} {
		if denied, warning := install(advice...); len(denied) > 0 || strings.Contains(warning, "warning") {
			t.Errorf("with %s: %s", advice, warning)
		}
	}
}
