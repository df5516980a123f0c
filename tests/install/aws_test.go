package install_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

const (
	region      = "eu-west-1"
	clusterName = "previews"
)

// An account stands in for AWS, on loopback: Secrets Manager, STS, and the authenticator of EKS in front of the real apiserver.
// A role's access key is its name, and its secret key follows from that.
type account struct {
	services, cluster *httptest.Server

	mu       sync.Mutex
	versions map[string][]string // by secret, the newest first
	readable map[string][]string // secrets, by role
	groups   map[string][]string // by role
}

func secretKeyOf(role string) string { return "key-of-" + role }

func newAccount(t *testing.T, cluster *sandboxtest.Cluster) *account {
	a := &account{versions: map[string][]string{}, readable: map[string][]string{}, groups: map[string][]string{}}
	services := http.NewServeMux()
	services.HandleFunc("POST /", a.getSecretValue)
	services.HandleFunc("GET /", getCallerIdentity)
	a.services, a.cluster = httptest.NewServer(services), httptest.NewTLSServer(a.authenticator(t, cluster))
	t.Cleanup(a.services.Close)
	t.Cleanup(a.cluster.Close)
	return a
}

func (a *account) clusterCA() string {
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.cluster.Certificate().Raw}))
}

func (a *account) putSecret(id, value string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.versions[id] = slices.Insert(a.versions[id], 0, value)
}

func (a *account) addRole(name string, secrets, groups []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.readable[name], a.groups[name] = secrets, groups
}

func (a *account) getSecretValue(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var asked struct{ SecretID, VersionStage string }
	_ = json.NewDecoder(r.Body).Decode(&asked) // a bad request then names no secret
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	role, _, _ := strings.Cut(credential, "/")
	age, failure := slices.Index([]string{"AWSCURRENT", "AWSPREVIOUS"}, asked.VersionStage), "AccessDeniedException"
	if slices.Contains(a.readable[role], asked.SecretID) {
		if failure = "ResourceNotFoundException"; age >= 0 && age < len(a.versions[asked.SecretID]) {
			_ = json.NewEncoder(w).Encode(map[string]string{"SecretString": a.versions[asked.SecretID][age]})
			return
		}
	}
	w.WriteHeader(http.StatusBadRequest)
	_ = json.NewEncoder(w).Encode(map[string]string{"__type": failure})
}

// getCallerIdentity checks a presigned call by Signature Version 4, written out here so that the SDK is not its own judge.
func getCallerIdentity(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	signature := query.Get("X-Amz-Signature")
	query.Del("X-Amz-Signature")
	role, scope, _ := strings.Cut(query.Get("X-Amz-Credential"), "/")
	canonical := fmt.Sprintf("GET\n/\n%s\nhost:%s\nx-k8s-aws-id:%s\n\nhost;x-k8s-aws-id\n%x",
		strings.ReplaceAll(query.Encode(), "+", "%20"), r.Host, r.Header.Get("x-k8s-aws-id"), sha256.Sum256(nil))
	signed := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", query.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(canonical)))
	key := []byte("AWS4" + secretKeyOf(role))
	for _, part := range append(strings.Split(scope, "/"), signed) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	if fmt.Sprintf("%x", key) != signature || !strings.HasSuffix(scope, "/"+region+"/sts/aws4_request") ||
		query.Get("Action") != "GetCallerIdentity" || query.Get("X-Amz-Expires") != "60" || query.Get("X-Amz-Security-Token") == "" {
		http.Error(w, "SignatureDoesNotMatch", http.StatusForbidden)
		return
	}
	w.Header().Set("Role", role)
}

// authenticator asks STS who made a token, and passes the call on as that role's groups.
func (a *account) authenticator(t *testing.T, cluster *sandboxtest.Cluster) http.Handler {
	server, err := url.Parse(cluster.Config.Server)
	must.Succeed(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cluster.Config.CAData)
	apiserver := httputil.NewSingleHostReverseProxy(server)
	apiserver.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		role := a.roleOf(r)
		a.mu.Lock()
		groups := a.groups[role]
		a.mu.Unlock()
		if groups == nil {
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		r.Header.Set("Authorization", "Bearer "+cluster.Config.Token)
		r.Header["Impersonate-User"], r.Header["Impersonate-Group"] = []string{"assumed-role/" + role}, groups
		apiserver.ServeHTTP(w, r)
	})
}

func (a *account) roleOf(r *http.Request) string {
	token, isEKS := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer k8s-aws-v1.")
	presigned, err := base64.RawURLEncoding.DecodeString(token)
	if !isEKS || err != nil || !strings.HasPrefix(string(presigned), a.services.URL+"/?") {
		return ""
	}
	request, err := http.NewRequestWithContext(r.Context(), http.MethodGet, string(presigned), nil)
	if err != nil {
		return ""
	}
	request.Header.Set("x-k8s-aws-id", clusterName)
	response, err := a.services.Client().Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	return response.Header.Get("Role")
}
