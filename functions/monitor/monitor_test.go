package monitor

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

func TestDenialsGetTheRoomFirst(t *testing.T) {
	t.Parallel()
	allowed, denied := Decision{admission.Decision{Name: "a", Allowed: true}}, Decision{admission.Decision{Name: "d"}}
	var got []string
	for _, each := range gravestWithin(3*denied.Size(), []Decision{allowed, allowed, denied, allowed, denied}) {
		got = append(got, each.Name)
	}
	if strings.Join(got, "") != "add" {
		t.Errorf("the list is %s", got)
	}
}

func TestTheTokenGoesOnlyToTheAdvertisedCertificate(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		fmt.Fprint(w, "{}")
	}))
	t.Cleanup(server.Close)

	advertised := replica{Address: server.Listener.Addr().String(), Fingerprint: fingerprintOf(server.Certificate().Raw)}
	must.Get(ask[Kept](t.Context(), advertised, "token", keptPath))(t)
	advertised.Fingerprint = fingerprintOf([]byte("another"))
	_, err := ask[Kept](t.Context(), advertised, "token", keptPath)
	if err == nil || !strings.Contains(err.Error(), "not the one that it advertised") || calls.Load() != 1 {
		t.Errorf("got %v, and the server had %d calls", err, calls.Load())
	}
}

func TestTheDirectoryFollowsARotationAStopAndACrash(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	d := Directory{Client: cluster.Client, Module: cluster.Module(t), Now: time.Now}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: d.Module.SystemNamespace()}}
	must.Get(kubeclient.For[*corev1.Namespace](d.Client, kubeclient.Namespaces).Create(t.Context(), namespace))(t)

	must.Succeed(t, d.put(t.Context(), replica{Address: "127.0.0.1:1", RenewedAt: time.Now().Add(-expireAfter)}))
	if listed := must.Get(d.list(t.Context()))(t); len(listed) > 0 {
		t.Errorf("an expired replica is listed: %v", listed)
	}

	var certificate atomic.Pointer[tls.Certificate]
	certificate.Store(&tls.Certificate{Certificate: [][]byte{[]byte("first")}})
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		d.Advertise(ctx, "127.0.0.1:2", func() (*tls.Certificate, error) { return certificate.Load(), nil }, slog.New(slog.DiscardHandler))
	}()
	for _, served := range []string{"first", "second"} {
		certificate.Store(&tls.Certificate{Certificate: [][]byte{[]byte(served)}})
		sandboxtest.Eventually(t, func() error {
			listed, err := d.list(t.Context())
			if err == nil && (len(listed) != 1 || listed[0].Fingerprint != fingerprintOf([]byte(served))) {
				return fmt.Errorf("with the %s certificate, the replicas are %v", served, listed)
			}
			return err
		})
	}

	stop()
	<-stopped
	if left := must.Get(d.configMaps().Get(t.Context(), DirectoryName(d.Module)))(t).Data; len(left) > 0 {
		t.Errorf("the ConfigMap still holds %v", left)
	}
}

// In an upgrade, replicas of two releases read each other's entries.
func TestAStoredEntryOpensWhole(t *testing.T) {
	want := replica{Address: "192.0.2.7:8443", Fingerprint: "9f86d081", RenewedAt: time.Date(2026, 12, 1, 10, 0, 0, 0, time.UTC)}
	d := Directory{Now: func() time.Time { return want.RenewedAt }}
	got, live := d.parse(`{"address": "192.0.2.7:8443", "fingerprint": "9f86d081", "renewedAt": "2026-12-01T10:00:00Z"}`)
	if got != want || !live {
		t.Errorf("got %v, %t", got, live)
	}
}
