// Package bench_test measures the built binary beside its peers, and at ten
// times the usual size. Run it with ./task bench, on Linux, on an idle machine.
package bench_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// The load generator replaces these in each review: the first always, and the second when every pod is to be new.
const (
	identityMark = "identity-mark"
	contentMark  = "content-mark"
)

func parse(b *testing.B, name string, text []byte) (objects []*unstructured.Unstructured) {
	b.Helper()
	documents, err := document.Objects(name, text)
	must.Succeed(b, err)
	for _, parsed := range documents {
		objects = append(objects, parsed.Object())
	}
	return objects
}

// podSpec is the nth of a family of ordinary services. One in four is from another registry.
func podSpec(n int, suffix string) string {
	registry := "example.com"
	if n%4 == 3 {
		registry = "example.org"
	}
	var variables []string
	for i := range 2 + n%9 {
		variables = append(variables, fmt.Sprintf(`{name: PEER_%d_ADDRESS, value: "service-%[1]d:8080"}`, i))
	}
	return fmt.Sprintf(`{securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}, containers: [{
    name: server%[1]s, image: "%[2]s/shop/service-%[3]d:v1%[1]s", ports: [{containerPort: 8080}], env: [%[4]s],
    resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 200m, memory: 128Mi}},
    readinessProbe: {httpGet: {path: /healthz, port: 8080}}, livenessProbe: {httpGet: {path: /healthz, port: 8080}},
    securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}}]}`,
		suffix, registry, n, strings.Join(variables, ", "))
}

// application is a Deployment, a Service and a ServiceAccount for each service, until there are that many objects.
func application(objects, replicas int) string {
	var documents []string
	for n := 0; len(documents) < objects; n++ {
		documents = append(documents, fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: service-%[1]d}
spec: {replicas: %[2]d, selector: {matchLabels: {app: service-%[1]d}},
  template: {metadata: {labels: {app: service-%[1]d}}, spec: %[3]s}}`, n, replicas, podSpec(n, "")),
			// Headless, because the sandbox has only 254 Service addresses.
			fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata: {name: service-%d}\n"+
				"spec: {clusterIP: None, selector: {app: service-%[1]d}, ports: [{port: 8080}]}", n),
			fmt.Sprintf("apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: service-%d}", n))
	}
	return strings.Join(documents[:objects], "\n---\n")
}

// podFamily is how many different pods the work is made of.
const podFamily = 24

// podManifest is the nth of the family. identity goes into its name, and content into its labels, container and image.
func podManifest(n int, identity, content string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\n"+
		"metadata: {name: service-%d-%s, labels: {app: service-%[1]d, example.com/team: shop, hash: %[3]q}}\nspec: %s",
		n, identity, content, podSpec(n, "-"+content))
}

// podReviewsAlone is podReviews for a benchmark that needs no cluster afterwards, where one would only take CPU from it.
func podReviewsAlone(b *testing.B) []string {
	cluster, controlPlane := sandboxtest.Private(b)
	defer controlPlane.Close()
	return podReviews(b, cluster)
}

// podReviews are the creations of the family's pods as the apiserver has filled them in, managedFields and all.
func podReviews(b *testing.B, cluster *sandboxtest.Cluster) (reviews []string) {
	const namespace = metav1.NamespaceDefault
	pods := kubeclient.For[*unstructured.Unstructured](cluster.Client.DryRun(), kubeclient.Pods).In(namespace)
	for n := range podFamily {
		pod, err := pods.Create(b.Context(), parse(b, "pod", []byte(podManifest(n, identityMark, contentMark)))[0])
		must.Succeed(b, err)
		pod.SetUID(identityMark)
		review, err := json.Marshal(admissionv1.AdmissionReview{
			TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
			Request: &admissionv1.AdmissionRequest{
				UID: identityMark, Operation: admissionv1.Create, Namespace: namespace, Name: pod.GetName(),
				Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, Resource: metav1.GroupVersionResource{Version: "v1", Resource: "pods"},
				UserInfo: authenticationv1.UserInfo{Username: "system:serviceaccount:kube-system:replicaset-controller"},
				Object:   runtime.RawExtension{Object: pod},
			},
		})
		must.Succeed(b, err)
		reviews = append(reviews, tokenVolume.ReplaceAllString(string(review), "kube-api-access-"+identityMark))
	}
	return reviews
}

// The apiserver gives this volume another name in every pod, even among replicas.
var tokenVolume = regexp.MustCompile(`kube-api-access-\w+`)
