package sandbox_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

func TestTheClusterSurvivesARestartAndLeavesNothingWhenClosed(t *testing.T) {
	t.Parallel()
	cluster, sandbox := sandboxtest.Private(t)
	pods := kubeclient.For[*corev1.Pod](cluster.Client, kubeclient.Pods).In("default")
	run := func(name string) {
		_, err := pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "nginx"}}},
		})
		must.Succeed(t, err)
		sandboxtest.Eventually(t, func() error {
			pod, err := pods.Get(t.Context(), name)
			if err == nil && pod.Status.Phase != corev1.PodRunning {
				return fmt.Errorf("%s is %s", name, pod.Status.Phase)
			}
			return err
		})
	}
	run("before")

	sandbox.StopAPIServer()
	if _, err := pods.Get(t.Context(), "before"); !kubeclient.IsUnreachable(err) {
		t.Fatalf("a stopped apiserver gives %v", err)
	}
	must.Succeed(t, sandbox.StartAPIServer(t.Context()))
	_, err := pods.Get(t.Context(), "before")
	must.Succeed(t, err)
	run("after")

	sandbox.Close()
	if _, err := os.Stat(cluster.Kubeconfig); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("after Close, the kubeconfig gives %v", err)
	}
}

func TestAServiceAccountsTokenIsKnownAndHasNoRights(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	namespace := cluster.Namespace(t)
	account := cluster.As(t, cluster.Token(t, namespace, "default"))
	_, err := kubeclient.For[*corev1.Pod](account.Client, kubeclient.Pods).In(namespace).Get(t.Context(), "any")
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "system:serviceaccount:"+namespace+":default") {
		t.Errorf("got %v, want a refusal of that account", err)
	}
}

// denier is a webhook that denies every ConfigMap of one namespace.
type denier struct {
	webhook.External
	cluster   *sandboxtest.Cluster
	namespace string
	server    *httptest.Server
}

func newDenier(t *testing.T) denier {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	name := cluster.Module(t)
	d := denier{cluster: cluster, namespace: cluster.Namespace(t, name.Labels())}
	certificate, err := loopback.WriteCertificate(t.TempDir(), "denier", "denier."+d.namespace+".svc")
	must.Succeed(t, err)
	pair, err := tls.LoadX509KeyPair(certificate.CertFile, certificate.KeyFile)
	must.Succeed(t, err)
	d.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if r.URL.Path == "/probe" || json.NewDecoder(r.Body).Decode(&review) != nil {
			http.NotFound(w, r)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "denied at " + r.URL.Path}}
		_ = json.NewEncoder(w).Encode(review)
	}))
	d.server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	d.server.StartTLS()
	t.Cleanup(d.server.Close)
	d.External = webhook.External{
		Name: string(name), Module: name, URL: d.server.URL, Secret: "sesame", CABundle: certificate.PEM,
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: name.Labels()}, FailurePolicy: registrationv1.Fail,
		Validate: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
		}},
	}
	sandboxtest.Cleanup(t, func(ctx context.Context) error { return d.Remove(ctx, cluster.Client) })
	return d
}

// says returns an error unless the answer to a new ConfigMap has the text.
func (d denier) says(t *testing.T, want string) error {
	_, err := kubeclient.For[*corev1.ConfigMap](d.cluster.Client.DryRun(), kubeclient.ConfigMaps).In(d.namespace).
		Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "any"}})
	if got := fmt.Sprint(err); !strings.Contains(got, want) {
		return fmt.Errorf("the answer is %s, want %s", got, want)
	}
	return nil
}

func TestWebhooksAreInForceOnceRegistered(t *testing.T) {
	d := newDenier(t)
	must.Succeed(t, d.Apply(t.Context(), d.cluster.Client))
	must.Succeed(t, d.says(t, "denied at /v1/validate/sesame"))

	stranger := d.External
	stranger.Module = "other"
	if err := stranger.Apply(t.Context(), d.cluster.Client); !strings.Contains(fmt.Sprint(err), "Postern did not make it") {
		t.Errorf("another module's registration gives %v", err)
	}
	must.Succeed(t, d.Remove(t.Context(), d.cluster.Client))
	sandboxtest.Eventually(t, func() error { return d.says(t, "<nil>") })
}

func TestRegisteringSaysWhenTheClusterCannotReachTheGateway(t *testing.T) {
	d := newDenier(t)
	d.CABundle = d.cluster.Config.CAData
	got := fmt.Sprint(d.Apply(t.Context(), d.cluster.Client))
	if !strings.Contains(got, "cannot reach the gateway") || !strings.Contains(got, "x509") {
		t.Errorf("got %s, want the certificate's fault", got)
	}
}

func TestAServiceWebhookIsRoutedToLoopback(t *testing.T) {
	d := newDenier(t)
	d.cluster.Route(t, d.namespace, 443, d.server.Listener.Addr().(*net.TCPAddr).Port)
	_, err := kubeclient.For[*corev1.Service](d.cluster.Client, kubeclient.Services).In(d.namespace).Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "denier"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 443}}},
	})
	must.Succeed(t, err)
	kind, err := d.cluster.Client.Resolve(t.Context(), registrationv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"))
	must.Succeed(t, err)
	_, err = kubeclient.For[*registrationv1.ValidatingWebhookConfiguration](d.cluster.Client, kind).
		Create(t.Context(), &registrationv1.ValidatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: d.Name, Labels: d.Module.Labels()},
			Webhooks: []registrationv1.ValidatingWebhook{{
				Name: "denier.example.com", Rules: d.Validate, NamespaceSelector: d.NamespaceSelector,
				SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
				ClientConfig: registrationv1.WebhookClientConfig{
					CABundle: d.CABundle, Service: &registrationv1.ServiceReference{Namespace: d.namespace, Name: "denier", Path: new("/by-service")},
				},
			}},
		})
	must.Succeed(t, err)
	sandboxtest.Eventually(t, func() error { return d.says(t, "denied at /by-service") })
}
