package harness

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// Gateway is `postern serve`, running on loopback with TLS.
type Gateway struct {
	Endpoint
	Port        int
	Certificate loopback.Certificate // its CertFile is for --gateway-ca
	Process     *child.Process

	postern Postern
	flags   []string
}

// Serve starts a gateway and waits until it is ready. It is killed after the test.
func (p Postern) Serve(t testing.TB, flags ...string) *Gateway {
	t.Helper()
	certificate, err := loopback.WriteCertificate(t.TempDir(), "gateway")
	must.Succeed(t, err)
	port := sandboxtest.FreePort(t)
	transport := &http.Transport{TLSClientConfig: certificate.Trust(), MaxIdleConnsPerHost: 32, ExpectContinueTimeout: sandboxtest.Patience}
	t.Cleanup(transport.CloseIdleConnections)

	serve := []string{"serve", "--listen", loopback.Address(port), "--tls-cert", certificate.CertFile, "--tls-key", certificate.KeyFile}
	g := &Gateway{
		Endpoint: p.endpoint("https://"+loopback.Address(port), transport), Port: port, Certificate: certificate, postern: p,
		flags: slices.Concat(serve, flags),
	}
	g.Restart(t)
	return g
}

func (p Postern) endpoint(url string, transport http.RoundTripper) Endpoint {
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return Endpoint{URL: url, Client: client, Token: p.env["POSTERN_API_TOKEN"], webhookSecret: p.env["POSTERN_WEBHOOK_SECRET"]}
}

// Restart kills the gateway, if it still runs, and starts it again at the same address.
func (g *Gateway) Restart(t testing.TB) {
	t.Helper()
	if g.Process != nil {
		g.Process.Kill()
	}
	g.Process = g.postern.Start(t, g.flags...)
	await(t, g.Process, func(context.Context) error {
		reply, err := g.Try(t, http.MethodGet, "/readyz", nil)
		if err == nil && reply.Status != http.StatusOK {
			return errors.New(reply.String())
		}
		return err
	})
}

// Register has the apiserver call both webhooks, failing closed, until the test ends. It covers
// the namespaces that carry the module's label, but for the module's own: so its environments,
// and any from Cluster.Namespace(t, Module.Labels()). With no rules, it covers the writing of pods.
func (g *Gateway) Register(t testing.TB, rules ...admissionv1.RuleWithOperations) {
	t.Helper()
	if len(rules) == 0 {
		rules = append(rules, Rule("", "pods", "pods/ephemeralcontainers"))
	}
	name, client := g.postern.Module, g.postern.Cluster.Client
	registration := webhook.External{
		Name: sandboxtest.Unique(string(name)), Module: name, URL: g.URL, Secret: g.webhookSecret, CABundle: g.Certificate.PEM,
		Mutate: rules, Validate: rules, FailurePolicy: admissionv1.Fail,
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: name.Labels(), MatchExpressions: []metav1.LabelSelectorRequirement{{
			Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{name.SystemNamespace(), name.StoreNamespace()},
		}}},
	}
	for _, rule := range rules {
		if rule.Scope == nil && !slices.Equal(rule.Resources, []string{"namespaces"}) {
			t.Fatalf("the rule for %s has no scope, so it could catch other tests' cluster-scoped objects", strings.Join(rule.Resources, ", "))
		}
	}
	sandboxtest.Cleanup(t, func(ctx context.Context) error { return registration.Remove(ctx, client) })
	must.Succeed(t, registration.Apply(t.Context(), client))
}

// Rule covers creates and updates of namespaced resources of one API group.
func Rule(group string, resources ...string) admissionv1.RuleWithOperations {
	return admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
		Rule: admissionv1.Rule{
			APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: resources, Scope: new(admissionv1.NamespacedScope),
		},
	}
}
