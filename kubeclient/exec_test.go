package kubeclient

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestASignInMayOutlastTheClientsTimeout(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"gitVersion": %q}`, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	const signIn = `sleep 4; echo '{"kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1", "status": {"token": "late"}}'`
	client, err := New(Config{
		Server: server.URL, InsecureSkipVerify: true, Timeout: 3 * time.Second, Exec: &Exec{Command: "sh", Args: []string{"-c", signIn}},
	})
	if err != nil {
		t.Fatal(err)
	}
	if version, err := client.Version(t.Context()); err != nil || version.GitVersion != "Bearer late" {
		t.Errorf("got %v, %v", version, err)
	}
}

func FuzzParseExecAnswer(f *testing.F) {
	f.Add(`{"kind": "ExecCredential", "apiVersion": "v", "status": {"token": "t", "expirationTimestamp": "2027-01-01T00:00:00Z"}}`)
	f.Add(`{"kind": "ExecCredential", "apiVersion": "v", "status": {"clientKeyData": "k"}}`)
	f.Add(`{"kind": "ExecCredential", "apiVersion": "v", "status": null}`)
	f.Fuzz(func(t *testing.T, output string) {
		if got, err := parseExecOutput([]byte(output), "v"); err == nil && got.token == "" && got.cert == nil {
			t.Errorf("%s gave an empty credential", output)
		}
	})
}
