package gatekeeper_test

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// startProviders serves three providers, which answer only a client with a certificate, and gives their objects.
func startProviders(t *testing.T) (providers []*unstructured.Unstructured) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(answerKeys))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)

	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for _, name := range []string{"echo", "fickle", "broken"} {
		providers = append(providers, parse(t, name, fmt.Sprintf(`
apiVersion: externaldata.gatekeeper.sh/v1beta1
kind: Provider
metadata: {name: %s}
spec: {url: "%s/%[1]s", timeout: 30, caBundle: %[3]s}`, name, server.URL, base64.StdEncoding.EncodeToString(authority)))...)
	}
	return providers
}

// answerKeys adds to each key, so that a client which asks about an answer again gives itself away.
func answerKeys(w http.ResponseWriter, r *http.Request) {
	var question struct{ Request struct{ Keys []string } }
	if err := json.NewDecoder(r.Body).Decode(&question); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var items []map[string]any
	for _, key := range question.Request.Keys {
		switch {
		case strings.Contains(key, "unsigned"):
			items = append(items, map[string]any{"key": key, "error": "no signature"})
		case strings.Contains(key, "report"):
			items = append(items, map[string]any{"key": key, "value": map[string]any{"score": 7}})
		case !strings.Contains(key, "forgotten"):
			items = append(items, map[string]any{"key": key, "value": key + "-checked"})
		}
	}
	response := map[string]any{"idempotent": r.URL.Path != "/fickle", "items": items}
	if r.URL.Path == "/broken" {
		w.WriteHeader(http.StatusServiceUnavailable)
		response = map[string]any{"systemError": "the registry is down"}
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"kind": "ProviderResponse", "response": response}) // the client reports a lost answer
}
