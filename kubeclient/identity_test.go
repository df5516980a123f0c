package kubeclient_test

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/kubeclient"
)

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func kubeconfig(cluster, user string) string {
	return fmt.Sprintf(`current-context: main
contexts: [{name: main, context: {cluster: c, user: u, namespace: shop}}]
clusters: [{name: c, cluster: {%s}}]
users: [{name: u, user: {%s}}]
`, cluster, user)
}

// whoServer answers /version with who called, and writes server.crt and client.crt to dir.
func whoServer(t *testing.T, dir string) string {
	own, client := ok(loopback.WriteCertificate(dir, "server"))(t), ok(loopback.WriteCertificate(dir, "client"))(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who := r.Header.Get("Authorization") + r.Header.Get("Impersonate-User")
		if len(r.TLS.VerifiedChains) > 0 {
			who += "certificate"
		}
		fmt.Fprintf(w, `{"gitVersion":%q}`, who)
	}))
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{ok(tls.LoadX509KeyPair(own.CertFile, own.KeyFile))(t)},
		ClientCAs:    client.Trust().RootCAs, ClientAuth: tls.VerifyClientCertIfGiven,
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func whoAmI(t *testing.T, path string) (string, error) {
	config, err := kubeclient.FromKubeconfig("", path)
	if err != nil {
		return "", err
	}
	client, err := kubeclient.New(config)
	if err != nil {
		return "", err
	}
	version, err := client.Version(t.Context())
	return version.GitVersion, err
}

func TestEachWayToSignIn(t *testing.T) {
	dir := t.TempDir()
	address := whoServer(t, dir)
	read := func(name string) string { return string(ok(os.ReadFile(filepath.Join(dir, name)))(t)) }
	const head = `{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":`
	writeFile(t, dir, "token", "from-file\r\n")
	writeFile(t, dir, "cert.json", head+fmt.Sprintf(`{"clientCertificateData":%q,"clientKeyData":%q}}`, read("client.crt"),
		read("client.key")))
	writeFile(t, dir, "plugin", "#!/bin/sh\ncase $KUBERNETES_EXEC_INFO in *"+address+"*) echo '"+head+`{"token":"'$1$SUFFIX'"}}';; esac`)

	trusting := "server: " + address + ", certificate-authority: server.crt"
	for name, c := range map[string]struct{ cluster, user, want, wantError string }{
		"a token":       {trusting, "token: given", "Bearer given", ""},
		"a token file":  {trusting, "tokenFile: token", "Bearer from-file", ""},
		"a certificate": {trusting, "client-certificate: client.crt, client-key: client.key", "certificate", ""},
		"impersonation": {trusting, "token: t, as: -other", "Bearer t-other", ""},
		"a plugin's token": {trusting, "exec: {command: ./plugin, args: [arg], env: [{name: SUFFIX, value: -env}], provideClusterInfo: true}",
			"Bearer arg-env", ""},
		"a plugin's cert": {trusting, "exec: {command: cat, args: [" + filepath.Join(dir, "cert.json") + "]}", "certificate", ""},
		"skip-verify":     {"server: " + address + ", insecure-skip-tls-verify: true", "token: t", "Bearer t", ""},

		"another authority":  {"server: " + address + ", certificate-authority: client.crt", "token: t", "", "unknown authority"},
		"no PEM":             {"server: " + address + ", certificate-authority: token", "token: t", "", "no PEM certificate"},
		"auth-provider":      {trusting, "auth-provider: {name: oidc}", "", `auth-provider "oidc" is not supported`},
		"a password":         {trusting, "username: a, password: b", "", "username and password are not supported"},
		"a missing plugin":   {trusting, "exec: {command: no-such-plugin, installHint: get it}", "", "get it"},
		"a plugin's noise":   {trusting, "exec: {command: echo, args: [hello]}", "", "its output is not an ExecCredential"},
		"groups but no user": {trusting, "token: t, as-groups: [viewers]", "", "only together with a user"},
		"a user's extras":    {trusting, "token: t, as: a, as-user-extra: {scopes: [view]}", "", "as-user-extra are not supported"},
		"PEM for base64":     {trusting, "client-key-data: -----BEGIN", "", "is not base64"},
		"a list for a token": {trusting, "token: [t]", "", "users.user.token has a value of the wrong type"},
		"a missing key":      {trusting, "client-certificate: client.crt", "", "client certificate"},
	} {
		got, err := whoAmI(t, writeFile(t, dir, "kubeconfig", kubeconfig(c.cluster, c.user)))
		if got != c.want || (err != nil) != (c.wantError != "") || err != nil && !strings.Contains(err.Error(), c.wantError) {
			t.Errorf("%s: got %q and error %v, want %q and %q", name, got, err, c.want, c.wantError)
		}
	}
}

func TestARotatedTokenIsReadAfterA401(t *testing.T) {
	dir := t.TempDir()
	config := kubeclient.Config{TokenFile: writeFile(t, dir, "token", "old")}
	client, calls := scripted(t, config, func(call int32, w http.ResponseWriter, r *http.Request) {
		if call > 1 && r.Header.Get("Authorization") != "Bearer new" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, anObject)
	})
	ok(rawMaps(client).Get(t.Context(), "a"))(t)
	writeFile(t, dir, "token", "new")
	ok(rawMaps(client).Get(t.Context(), "a"))(t)
	if calls.Load() != 3 {
		t.Errorf("%d calls, want 3", calls.Load())
	}
}

func TestARenewedCertificateIsShownThoughAWatchHoldsTheConnection(t *testing.T) {
	dir := t.TempDir()
	first := ok(loopback.WriteCertificate(dir, "expired"))(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/watch":
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		case r.TLS.PeerCertificates[0].Subject.CommonName == "expired":
			http.Error(w, `{"kind":"Status","code":401,"message":"Unauthorized"}`, http.StatusUnauthorized)
		default:
			fmt.Fprint(w, anObject)
		}
	}))
	server.TLS, server.EnableHTTP2 = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, true
	server.StartTLS()
	defer server.Close()
	client := ok(kubeclient.New(kubeclient.Config{Server: server.URL, InsecureSkipVerify: true, CertFile: first.CertFile,
		KeyFile: first.KeyFile}))(t)

	_, err := rawMaps(client).Get(t.Context(), "a")
	if !apierrors.IsUnauthorized(err) || !strings.Contains(err.Error(), "does not accept the credentials") {
		t.Fatalf("the old certificate gave %v", err)
	}
	watch, err := client.Do(t.Context(), kubeclient.Request{Path: "/watch"})
	if err != nil {
		t.Fatal(err)
	}
	defer watch.Body.Close()
	renewed := ok(loopback.WriteCertificate(dir, "renewed"))(t)
	ok(0, errors.Join(os.Rename(renewed.CertFile, first.CertFile), os.Rename(renewed.KeyFile, first.KeyFile)))(t)
	ok(rawMaps(client).Get(t.Context(), "a"))(t)
}

func TestLoadLooksInOrder(t *testing.T) {
	home := t.TempDir()
	file := func(name string) string {
		return writeFile(t, home, name, kubeconfig("server: "+filepath.Base(name), ""))
	}
	server := func(named string) string { return ok(kubeclient.Load(named, ""))(t).Server }
	t.Setenv("HOME", home)
	t.Setenv("KUBECONFIG", "")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")

	if _, err := kubeclient.Load("", ""); !errors.Is(err, kubeclient.ErrNoCluster) {
		t.Errorf("with nothing, got %v", err)
	}
	ok(0, os.Mkdir(filepath.Join(home, ".kube"), 0o700))(t)
	file(".kube/config")
	got := []string{server("")}
	t.Setenv("KUBECONFIG", filepath.Join(home, "missing"))
	if _, err := kubeclient.Load("", ""); !errors.Is(err, kubeclient.ErrNoCluster) {
		t.Errorf("a KUBECONFIG that leads nowhere gave %v, and must not fall back", err)
	}
	t.Setenv("KUBECONFIG", strings.Join([]string{filepath.Join(home, "missing"), file("first"), file("second")},
		string(filepath.ListSeparator)))
	got = append(got, server(""), server(file("named")))
	if strings.Join(got, " ") != "config first named" {
		t.Errorf("got %v", got)
	}
	if _, err := kubeclient.Load("", "other"); err == nil || !strings.Contains(err.Error(), `no context named "other"`) {
		t.Errorf("an unknown context gave %v", err)
	}
}

func TestAConfigShowsNoSecret(t *testing.T) {
	const secret = "hunter2"
	config := kubeclient.Config{
		Server: "https://example.com", TokenFile: "/run/token", Token: secret, KeyData: []byte(secret), ProxyURL: "http://u:" + secret + "@proxy",
		Exec: &kubeclient.Exec{Command: "plugin", Args: []string{secret}, Env: []string{"A=" + secret}},
	}
	want := `{"server":"https://example.com","tokenFile":"/run/token","exec":{"command":"plugin"}}`
	if got := string(ok(json.Marshal(config))(t)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := fmt.Sprintf("%v %+v", config, &config); strings.Contains(got, secret) {
		t.Errorf("printed as %s", got)
	}
}

func FuzzKubeconfig(f *testing.F) {
	f.Add(kubeconfig("server: a", "exec: {command: ./p, env: [{name: A}]}"))
	f.Add(`{"current-context":"a","contexts":[null,{"name":"a"}],"clusters":[{}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		path := writeFile(t, t.TempDir(), "kubeconfig", text)
		if _, err := kubeclient.FromKubeconfig("", path); err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
