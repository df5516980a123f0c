package rotation

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/admission/webhook/certificate"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

const (
	host    = "postern.postern-system.svc"
	overlap = time.Minute
	step    = overlap / syncsPerOverlap
)

// A world is replicas on a real Secret, a clock, and a caller that takes up a new bundle one step late.
type world struct {
	t              *testing.T
	secrets        kubeclient.Collection[*corev1.Secret]
	now            time.Time
	written, inUse []byte
	outage         error
	replicas       []*Rotator
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	w := &world{t: t, now: time.Now(), secrets: kubeclient.For[*corev1.Secret](cluster.Client, kubeclient.Secrets).In(cluster.Namespace(t))}
	first, err := certificate.NewAuthority("ca", w.now, 15*overlap)
	must.Succeed(w.t, err)
	_, err = w.secrets.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "ca", Annotations: map[string]string{formatAnnotation: format}},
		Type:       corev1.SecretTypeTLS, Data: map[string][]byte{corev1.TLSCertKey: first.CertPEM, corev1.TLSPrivateKeyKey: first.KeyPEM},
	})
	must.Succeed(w.t, err)
	w.written, w.inUse = first.CertPEM, first.CertPEM
	w.replicas = []*Rotator{w.rotator(), w.rotator()}
	w.advance(step)
	return w
}

func (w *world) rotator() *Rotator {
	return New(Options{
		Secrets: w.secrets, SecretName: "ca", Trust: w, Hosts: []string{host},
		AuthorityLifetime: 15 * overlap, LeafLifetime: 2 * overlap, Overlap: overlap,
		Log: slog.New(slog.DiscardHandler), Now: func() time.Time { return w.now },
	})
}

func (w *world) EditBundles(_ context.Context, edit func([]byte) []byte) error {
	if w.outage == nil {
		w.written = edit(w.written)
	}
	return w.outage
}

// advance lets time pass, and fails the test at any moment when a call would fail.
func (w *world) advance(duration time.Duration) {
	w.t.Helper()
	for range duration / step {
		w.now, w.inUse = w.now.Add(step), w.written
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(w.inUse)
		for _, replica := range w.replicas {
			if err := replica.sync(w.t.Context()); !errors.Is(err, w.outage) {
				w.t.Fatalf("want %v, got %v", w.outage, err)
			}
			shown, err := replica.Certificate(nil)
			must.Succeed(w.t, err)
			_, err = shown.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: w.now.Add(step)})
			must.Succeed(w.t, err)
		}
	}
}

func (w *world) patch(body string) {
	_, err := w.secrets.Patch(w.t.Context(), "ca", types.MergePatchType, []byte(body))
	must.Succeed(w.t, err)
}

func TestAuthorityAndLeafAreReplacedWithOverlap(t *testing.T) {
	w := newWorld(t)
	first := w.written
	w.advance(16 * overlap)
	if bytes.Contains(w.written, first) || len(certificate.ParseBundle(w.written)) != 1 {
		t.Errorf("want only the second authority to be trusted, got:\n%s", w.written)
	}
}

func TestErasingTheAuthorityRevokesIt(t *testing.T) {
	w := newWorld(t)
	first := w.written
	w.patch(`{"data": {"tls.crt": ""}}`)
	w.advance(4 * overlap)
	if bytes.Contains(w.written, first) {
		t.Error("the erased authority is still trusted")
	}
}

func TestAnAuthorityThatCannotBePublishedSignsNothing(t *testing.T) {
	w := newWorld(t)
	w.outage = errors.New("the apiserver refuses")
	w.patch(`{"data": {"tls.crt": ""}}`)
	w.advance(4 * overlap) // the leaves last for two
	if err := w.replicas[0].Err(); !errors.Is(err, w.outage) {
		t.Errorf("want the outage, got %v", err)
	}
}

func TestASecretThatIsNotUnderstoodIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	for _, c := range []struct{ patch, want string }{
		{`{"data": {"tls.key": "AAAA"}}`, "Secret/ca: tls: failed to find any PEM data in key input"},
		{`{"metadata": {"annotations": {"postern.dev/format": "2"}}, "data": {"tls.crt": ""}}`, `it has format "2"`},
	} {
		w.patch(c.patch)
		fresh := w.rotator()
		if err := fresh.sync(t.Context()); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v", c.want, err)
		}
		if _, err := fresh.Certificate(nil); !errors.Is(err, errNotIssued) {
			t.Errorf("want no certificate, got %v", err)
		}
	}
}
