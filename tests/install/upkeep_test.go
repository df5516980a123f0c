package install_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/infra"
	"postern.dev/postern/infra/artifact"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/admission/webhook/certificate"
	"postern.dev/postern/internal/document/archive"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// admitContinually sends pods through the apiserver until stop is called, and fails the test if any is not admitted.
func (s site) admitContinually(t *testing.T, namespace string) (stop func()) {
	var (
		group    sync.WaitGroup
		stopped  atomic.Bool
		admitted atomic.Int64
	)
	for range 4 {
		group.Go(func() {
			for first := true; first || !stopped.Load(); first = false {
				if _, err := s.tryPod(t.Context(), namespace, false); err != nil {
					t.Errorf("after %d admissions: %v", admitted.Load(), err)
					return
				}
				admitted.Add(1)
				time.Sleep(40 * time.Millisecond) // leaves the machine to the other tests
			}
		})
	}
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		group.Wait()
		t.Logf("%d admissions", admitted.Load())
	})
	t.Cleanup(stop)
	return stop
}

// reviewContinually is the load that the apiserver's kept connections do not give: every review has a handshake
// of its own, against a bundle that is up to a second old.
func (s site) reviewContinually(t *testing.T, replicas []pod) (stop func()) {
	const review = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		"request": {"uid": "1", "operation": "CREATE", "namespace": "default",
			"kind": {"version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"},
			"object": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}}}`
	var (
		group    sync.WaitGroup
		stopped  atomic.Bool
		answered atomic.Int64
	)
	send := func(p pod) error {
		configurations := kubeclient.For[*admissionv1.ValidatingWebhookConfiguration](s.Cluster.Client, webhook.Validating)
		for !stopped.Load() {
			stale := time.Now().Add(time.Second)
			registered, err := configurations.Get(context.Background(), s.name)
			if err != nil {
				return err
			}
			target, roots := registered.Webhooks[0].ClientConfig, x509.NewCertPool()
			roots.AppendCertsFromPEM(target.CABundle)
			client := &http.Client{Timeout: sandboxtest.Patience, Transport: &http.Transport{
				DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: infra.ServiceHost(s.Module)},
			}}
			for ; time.Now().Before(stale); time.Sleep(20 * time.Millisecond) {
				response, err := client.Post(p.URL+*target.Service.Path, "application/json", strings.NewReader(review))
				if err != nil {
					return err
				}
				body, err := io.ReadAll(response.Body)
				if err = errors.Join(err, response.Body.Close()); err != nil || !bytes.Contains(body, []byte(`"allowed":true`)) {
					return errors.Join(err, fmt.Errorf("%s: %s", response.Status, body))
				}
				answered.Add(1)
			}
		}
		return nil
	}
	for _, p := range slices.Repeat(replicas, 2) {
		group.Go(func() {
			if err := send(p); err != nil {
				t.Errorf("after %d reviews: %v", answered.Load(), err)
			}
		})
	}
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		group.Wait()
		t.Logf("%d reviews, each on a new connection", answered.Load())
	})
	t.Cleanup(stop)
	return stop
}

func (s site) bundle(t *testing.T) []byte {
	return get[*admissionv1.ValidatingWebhookConfiguration](t, s.Cluster, webhook.Validating, "", s.name).Webhooks[0].ClientConfig.CABundle
}

// handshake connects anew, as an apiserver that has just read the bundle would, and gives the chain.
func (s site) handshake(t *testing.T, p pod) []*x509.Certificate {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.bundle(t))
	connection, err := tls.Dial("tcp", loopback.Address(p.port), &tls.Config{RootCAs: roots, ServerName: infra.ServiceHost(s.Module)})
	must.Succeed(t, err)
	defer func() { _ = connection.Close() }()
	return connection.ConnectionState().VerifiedChains[0]
}

func TestRotatingTheAuthorityUnderLoadFailsNoAdmission(t *testing.T) {
	t.Parallel()
	s := newSite(t, "policies: [builtin:baseline, builtin:harden]\nfunctions: [mutate, validate]\nupkeep: {overlap: 5s, leafLifetime: 24s}")
	s.applyManifests(t)
	replicas, first := s.startAdmission(t, 2), s.bundle(t)
	stopAdmissions, stopReviews := s.admitContinually(t, s.judgedNamespace(t)), s.reviewContinually(t, replicas)
	original := s.handshake(t, replicas[0])[1]

	// An authority that nears its end is replaced. This one was made for ten years, so another takes its place first.
	ageing, err := certificate.NewAuthority("ageing", time.Now().Add(-20*time.Hour), 24*time.Hour)
	must.Succeed(t, err)
	patch := fmt.Sprintf(`{"stringData": {"tls.crt": %q, "tls.key": %q}}`, ageing.CertPEM, ageing.KeyPEM)
	replace := patching(kubeclient.Secrets, s.Module.StoreNamespace(), infra.AuthoritySecret(s.Module), patch)
	must.Succeed(t, replace(t.Context(), s.Cluster.Client))

	sandboxtest.Eventually(t, func() error {
		var waiting error
		for _, replica := range replicas {
			if signer := s.handshake(t, replica)[1]; signer.Equal(original) || signer.Subject.CommonName == "ageing" {
				waiting = errors.New("a replica still signs with an old authority")
			}
		}
		if bundle := s.bundle(t); bytes.Contains(bundle, first) || bytes.Count(bundle, []byte("BEGIN")) != 1 {
			waiting = errors.New("an old authority is still trusted")
		}
		return waiting
	})
	s.handshake(t, s.startPod(t, s.name))
	stopAdmissions()
	stopReviews()
}

func TestTheUsersCertificateIsReloadedAndNeverWritten(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	var pairs [2]loopback.Certificate
	for i := range pairs {
		var err error
		pairs[i], err = loopback.WriteCertificate(t.TempDir(), fmt.Sprint("pair", i), infra.ServiceHost(s.Module))
		must.Succeed(t, err)
	}
	bundle := string(pairs[0].PEM) + string(pairs[1].PEM)
	s.configure(t, fmt.Sprintf("functions: [validate]\ninstall:\n  certificate: {source: secret, secret: mine, caBundle: %q}", bundle))
	s.applyManifests(t)
	must.Succeed(t, create(t.Context(), s.Cluster.Client,
		fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: mine, namespace: %s}, stringData: {tls.crt: %q, tls.key: %q}}",
			s.system, pairs[0].PEM, readFile(t, pairs[0].KeyFile))))
	replica := s.startAdmission(t, 1)[0]
	stop := s.admitContinually(t, s.judgedNamespace(t))

	must.Succeed(t, os.Rename(pairs[1].CertFile, filepath.Join(replica.volume, "tls", "tls.crt")))
	sandboxtest.Eventually(t, func() error {
		if shown := s.handshake(t, replica)[0].Subject.CommonName; shown != "pair0" {
			t.Fatalf("half of a renewal is in use: %s", shown)
		}
		return refusal(errors.New(replica.Output()), "keeping the last good certificate")
	})
	must.Succeed(t, os.Rename(pairs[1].KeyFile, filepath.Join(replica.volume, "tls", "tls.key")))
	sandboxtest.Eventually(t, func() error { return refusal(errors.New(s.handshake(t, replica)[0].Subject.CommonName), "pair1") })
	stop()

	account := s.Cluster.As(t, s.Cluster.Token(t, s.system, s.name)).Client.DryRun()
	must.Succeed(t, refusal(patching(webhook.Validating, "", s.name, "{}")(t.Context(), account), byRBAC))
	must.Succeed(t, refusal(getting(kubeclient.Secrets, s.system, "mine")(t.Context(), account), byRBAC))
}

// bundleService serves one policy that denies every object of a kind, and returns a way to change that kind.
func bundleService(t *testing.T) (url string, publish func(kinds string)) {
	var bundle atomic.Pointer[[]byte]
	publish = func(kinds string) {
		policy := "# METADATA\n# custom: {match: {groups: [''], kinds: [" + kinds + "]}}\npackage closed\ndeny contains \"closed\" if true"
		packed, err := artifact.Archive(archive.File{Name: "closed.rego", Mode: artifact.Plain, Content: []byte(policy)})
		must.Succeed(t, err)
		bundle.Store(&packed)
	}
	publish("Pod")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(*bundle.Load()) }))
	t.Cleanup(server.Close)
	return server.URL + "/bundle.tar.gz", publish
}

func TestAReloadedBundleThatNeedsOtherRules(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, updateRules string) (replica pod, tryConfigMap func() error) {
		t.Parallel()
		url, publish := bundleService(t)
		s := newSite(t, "functions: [validate]\npolicy: {refresh: 1s}\npolicies: ['"+url+"']")
		s.Postern = s.With("POSTERN_WEBHOOK_UPDATE_RULES", updateRules)
		s.applyManifests(t)
		replica = s.startAdmission(t, 1)[0]
		configMap := "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: " + s.judgedNamespace(t) + "}}"
		tryConfigMap = func() error { return create(t.Context(), s.Cluster.Client.DryRun(), configMap) }
		must.Succeed(t, tryConfigMap())
		publish("Pod, ConfigMap")
		return replica, tryConfigMap
	}
	t.Run("adds them", func(t *testing.T) {
		replica, tryConfigMap := start(t, "true")
		sandboxtest.Eventually(t, func() error { return refusal(tryConfigMap(), "closed") })
		must.Succeed(t, replica.health(t, "ok"))
	})
	t.Run("or says so", func(t *testing.T) {
		replica, tryConfigMap := start(t, "false")
		sandboxtest.Eventually(t, func() error {
			return refusal(replica.health(t, "ok"), "the ValidatingWebhookConfiguration lacks ([CREATE UPDATE] configmaps")
		})
		replica.Call(t, http.MethodGet, "/metrics", nil).Expect(t, http.StatusOK, "postern_webhook_rules_behind 1")
		if must.Succeed(t, tryConfigMap()); !strings.Contains(replica.Output(), "install again") {
			t.Error("the log does not say so")
		}
	})
}
