package capabilities_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

func ingress(namespace, name, host string) *networkingv1.Ingress {
	return &networkingv1.Ingress{
		TypeMeta:   metav1.TypeMeta{APIVersion: "networking.k8s.io/v1", Kind: "Ingress"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{Host: host}}},
	}
}

func TestTheUniqueHostExampleAdmitsOneOfTwentyAcrossTwoReplicas(t *testing.T) {
	t.Parallel()
	const claimants, host = 20, "shop.example.com"
	ctx, p := t.Context(), harness.OnCluster(t)
	p.Binary = harness.Build(t, "examples/unique-host")
	client, redis := p.Cluster.Client, sandboxtest.Redis(t)
	resource, _ := binding.ResourceOf(&networkingv1.Ingress{})

	// With no Service in front, each replica is the webhook of a namespace of its own.
	second := p.On(p.Cluster, p.Cluster.Module(t))
	namespaces := []string{p.Cluster.Namespace(t, p.Module.Labels()), p.Cluster.Namespace(t, second.Module.Labels())}
	var replicas []*harness.Gateway
	for _, registrar := range []harness.Postern{p, second} {
		replica := registrar.With("POSTERN_NAME", string(p.Module)).With("UNIQUE_HOST_NAMESPACES", strings.Join(namespaces, " ")).
			Serve(t, "--redis", redis.URL, "--functions", "mutate,validate,watch")
		replica.Register(t, harness.Rule(resource.Group, resource.Plural))
		replicas = append(replicas, replica)
	}

	admitted := make(chan *networkingv1.Ingress, claimants)
	var claiming sync.WaitGroup
	for i := range claimants {
		claiming.Go(func() {
			if created, err := tryCreate(ctx, client, ingress(namespaces[i%2], fmt.Sprint("web-", i), host)); err == nil {
				admitted <- created
			} else if !apierrors.IsConflict(err) || !strings.Contains(err.Error(), host+" belongs to Ingress") {
				t.Error(err)
			}
		})
	}
	claiming.Wait()
	if len(admitted) != 1 {
		t.Fatalf("%d were admitted", len(admitted))
	}
	for _, replica := range replicas {
		replica.Call(t, http.MethodGet, "/metrics", nil).Expect(t, http.StatusOK, `capability="unique-host",verdict="denied"`)
	}

	winner := <-admitted
	sandboxtest.Eventually(t, func() error {
		claim := p.Run(t, "store", "get", "unique-host", host, "-o", "json").Expect(t, 0, winner.Name).Stdout
		if strings.Contains(claim, "expiresAt") {
			return fmt.Errorf("the claim is not confirmed: %s", claim)
		}
		return nil
	})
	ingresses := kubeclient.For[*networkingv1.Ingress](client, resource).In(winner.Namespace)
	must.Succeed(t, ingresses.Delete(ctx, winner.Name, kubeclient.DeleteOptions{}))
	awaitGone(t, ingresses, winner.Name)
	create(t, client.DryRun(), ingress(namespaces[0], "next", host))

	// A review whose write never follows leaves a claim that runs out.
	replicas[0].Call(t, http.MethodPost, replicas[0].WebhookPath("validate"), admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "lost", Operation: admissionv1.Create, Namespace: namespaces[0], Kind: metav1.GroupVersionKind(resource.GroupVersionKind()),
			Object: runtime.RawExtension{Object: ingress(namespaces[0], "lost", host)},
		},
	}).Expect(t, http.StatusOK, `"allowed":true`)
	p.Run(t, "store", "get", "unique-host", host, "-o", "json").Expect(t, 0, "/lost", "expiresAt")
}
