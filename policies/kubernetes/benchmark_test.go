package kubernetes_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

const podReview = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "operation": "CREATE",
	"namespace": "shop", "name": "web", "resource": {"version": "v1", "resource": "pods"}, "kind": {"version": "v1", "kind": "Pod"},
	"object": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop", "labels": {"app": "web"}}, "spec": {
	"serviceAccountName": "web", "securityContext": {"runAsNonRoot": true, "runAsUser": 1000},
	"volumes": [{"name": "cache", "emptyDir": {}}],
	"containers": [{"name": "app", "image": "example.com/app:1", "imagePullPolicy": "IfNotPresent", "ports": [{"containerPort": 8080}],
		"env": [{"name": "PORT", "value": "8080"}, {"name": "CART", "value": "cart:7070"}, {"name": "SHIPPING", "value": "shipping:50051"}],
		"resources": {"limits": {"cpu": "200m", "memory": "128Mi"}, "requests": {"cpu": "100m", "memory": "64Mi"}},
		"volumeMounts": [{"name": "cache", "mountPath": "/cache"}], "readinessProbe": {"httpGet": {"path": "/", "port": 8080}},
		"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true}}]}}}}`

// podPolicies gives Kubescape's policies on Pods if KUBESCAPE_LIBRARY names a checkout, and otherwise as many of our own.
func podPolicies(b *testing.B) string {
	var text strings.Builder
	bind := func(name string) {
		text.WriteString("\n" + manifest("ValidatingAdmissionPolicyBinding", name,
			"policyName: "+name, "validationActions: [Warn]", "paramRef: {name: placeholder}"))
	}
	library := os.Getenv("KUBESCAPE_LIBRARY")
	if library == "" {
		for i := range 51 {
			name := fmt.Sprint("registry-", i)
			text.WriteString(manifest("ValidatingAdmissionPolicy", name, strings.Replace(onConfigMaps, "configmaps", "pods", 1),
				fmt.Sprintf(`validations: [{expression: "object.spec.containers.all(c, !c.image.startsWith('r%d.example.com/'))"}]`, i)))
			bind(name)
		}
		return text.String()
	}

	text.Write(must.Get(os.ReadFile(filepath.Join(library, "test-resources/default-control-configuration.yaml")))(b))
	for _, file := range must.Get(filepath.Glob(filepath.Join(library, "controls/*/policy.yaml")))(b) {
		source := string(must.Get(os.ReadFile(file))(b))
		text.WriteString("\n---\n" + source)
		bind(objects(b, source)[0]["metadata"].(map[string]any)["name"].(string))
	}
	return text.String()
}

// BenchmarkReview is one webhook call on a Pod that 51 policies judge.
func BenchmarkReview(b *testing.B) {
	e, review := evaluator(b, podPolicies(b)), []byte(podReview)
	b.ReportAllocs()
	for b.Loop() {
		_, err := e.Answer(b.Context(), policies.Validate, review)
		must.Succeed(b, err)
	}
}

// BenchmarkLoad is what those policies add to a start or a reload.
func BenchmarkLoad(b *testing.B) {
	text := podPolicies(b)
	b.ReportAllocs()
	for b.Loop() {
		must.Get(compile(text))(b)
	}
}
