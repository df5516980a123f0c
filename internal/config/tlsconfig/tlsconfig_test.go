package tlsconfig_test

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"postern.dev/postern/internal/config/tlsconfig"
	"postern.dev/postern/internal/fault/must"
)

func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestATransportTrustsAServerOnlyWithItsAuthority(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	asUTF16 := must.Get(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(authority))(t)

	for caFile, trusted := range map[string]bool{"": false, writeFile(t, authority): true, writeFile(t, asUTF16): true} {
		client := http.Client{Transport: must.Get(tlsconfig.Transport(caFile))(t)}
		response, err := client.Get(server.URL)
		if err == nil {
			response.Body.Close()
		}
		if (err == nil) != trusted {
			t.Errorf("with the authority %q: got %v", caFile, err)
		}
	}
}

func TestAFileWithNoCertificateIsNamed(t *testing.T) {
	path := writeFile(t, []byte("hello"))
	_, rootsErr := tlsconfig.ReadRoots(path)
	_, transportErr := tlsconfig.Transport(path)
	for _, err := range []error{rootsErr, transportErr} {
		if err == nil || err.Error() != path+" holds no PEM certificate" {
			t.Errorf("got %v", err)
		}
	}
}

func TestOnlyThisComputerIsLoopback(t *testing.T) {
	t.Parallel()
	for host, want := range map[string]bool{
		"localhost": true, "127.0.0.2": true, "::1": true,
		"": false, "0.0.0.0": false, "localhost.example.com": false, "127.0.0.1.example": false,
	} {
		if got := tlsconfig.IsLoopback(host); got != want {
			t.Errorf("%q gave %t", host, got)
		}
	}
}
