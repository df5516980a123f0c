// Package forgetest is a stand-in for GitHub and GitLab on loopback, written
// from their documentation and source. It keeps their awkward habits: small
// pages, archives on another host, and a status that cannot be posted twice.
// Start at New; Repo and Pull are what a test changes.
package forgetest

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/preview/forge"
)

// The secrets that a Forge expects. A test can look for them where none should be.
const (
	Token         = "stand-in-access-token"
	WebhookSecret = "stand-in-webhook-secret"
	// DownloadToken is in the link to a GitHub archive.
	DownloadToken = "stand-in-download-token"
)

// A User has an account, and the same role in every repo.
type User int64

// The users.
const (
	Postern User = iota + 1
	Maintainer
	Reader
	Stranger
	// NextBot is whose the token is after [Forge.RotateToken].
	NextBot
)

func (u User) login() string {
	return [...]string{"", "postern", "maintainer", "reader", "stranger", "next-bot"}[u]
}

// A Forge is one server, which is closed after the test.
type Forge struct {
	Kind forge.Kind
	// Config reaches it. Its secrets are files.
	Config forge.Config

	logf      func(format string, arguments ...any) // reports a fault of the stand-in, or of its client
	tempDir   func() string
	downloads *httptest.Server // nil if the API serves archives itself

	mu          sync.Mutex
	repos       map[string]*Repo
	lastID      int64
	calls       []string
	appKey      *rsa.PrivateKey
	workflow    bool
	intercept   Interceptor
	self        User
	fineGrained bool
	unchanged   int // calls that were answered with 304
}

// An Interceptor sees each call to the API first, and reports whether it answered.
type Interceptor func(http.ResponseWriter, *http.Request) bool

// New starts a forge that has no repos.
func New(t testing.TB, kind forge.Kind) *Forge {
	t.Helper()
	f, handler := Unstarted(kind, t.Errorf)
	f.tempDir = t.TempDir
	api := httptest.NewServer(handler)
	t.Cleanup(api.Close)
	f.downloads = httptest.NewServer(http.HandlerFunc(f.serveDownload))
	t.Cleanup(f.downloads.Close)
	f.Config = forge.Config{
		Kind: kind, APIURL: api.URL, Token: f.Secret(Token), Secret: f.Secret(WebhookSecret),
		ArchiveHosts: []string{f.downloads.Listener.Addr().String()},
	}
	return f
}

// Unstarted makes a forge for a program that is not a test, and the handler of its API. It has no Config and no Secret.
func Unstarted(kind forge.Kind, logf func(format string, arguments ...any)) (*Forge, http.Handler) {
	f := &Forge{Kind: kind, logf: logf, repos: map[string]*Repo{}, lastID: 1000, self: Postern}
	routes, root := f.gitHubRoutes(), "/api/v3"
	if kind == forge.GitLab {
		routes, root = f.gitLabRoutes(), "/api/v4"
	}
	return f, http.StripPrefix(root, f.serve(routes))
}

// EachKind runs a test against both kinds of forge, in parallel.
func EachKind(t *testing.T, test func(*testing.T, *Forge)) {
	t.Helper()
	for _, kind := range []forge.Kind{forge.GitHub, forge.GitLab} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, New(t, kind))
		})
	}
}

// Secret writes a value to a file, and refers to it.
func (f *Forge) Secret(value string) secret.Ref {
	path := filepath.Join(f.tempDir(), "secret")
	f.check(os.WriteFile(path, []byte(value+"\n"), 0o600))
	return secret.Ref{File: path}
}

// UseApp makes Config a GitHub App's. From then on the plain token is refused.
func (f *Forge) UseApp() {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	f.check(err)
	text := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	f.Config.Token, f.Config.App = secret.Ref{}, forge.App{ID: appID, PrivateKey: f.Secret(string(text))}
	defer f.lock()()
	f.appKey = key
}

// UseWorkflowToken makes the token a workflow's GITHUB_TOKEN, which may not ask whose it is.
func (f *Forge) UseWorkflowToken() {
	defer f.lock()()
	f.workflow = true
}

// UseFineGrainedToken makes the token a fine-grained one of GitHub's, which may not read checks.
func (f *Forge) UseFineGrainedToken() {
	defer f.lock()()
	f.fineGrained = true
}

// RotateToken makes the token another user's, as each project token of GitLab's is.
func (f *Forge) RotateToken() {
	defer f.lock()()
	f.self = NextBot
}

// QuotaUsed counts the calls so far that GitHub would charge for: all but those that it answered with 304.
func (f *Forge) QuotaUsed() int {
	defer f.lock()()
	return len(f.calls) - f.unchanged
}

// Intercept replaces the interceptor. Nil removes it.
func (f *Forge) Intercept(intercept Interceptor) {
	defer f.lock()()
	f.intercept = intercept
}

// Maintenance answers every call with a page for people, under the given status.
func Maintenance(status int) Interceptor {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(status)
		fmt.Fprint(w, "<!doctype html><h1>We are closed for maintenance</h1>")
		return true
	}
}

// Calls counts the calls so far whose "METHOD /path" holds the text.
func (f *Forge) Calls(text string) int {
	defer f.lock()()
	return len(slices.DeleteFunc(slices.Clone(f.calls), func(call string) bool { return !strings.Contains(call, text) }))
}

// Writes counts the calls so far that were not reads.
func (f *Forge) Writes() int { return f.Calls("POST ") + f.Calls("PUT ") + f.Calls("PATCH ") }

func (f *Forge) lock() (unlock func()) {
	f.mu.Lock()
	return f.mu.Unlock
}

func (f *Forge) newID() int64 {
	f.lastID++
	return f.lastID
}

func (f *Forge) check(err error) {
	if err != nil {
		f.logf("stand-in forge: %v", err)
	}
}

func (f *Forge) serve(routes http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.calls = append(f.calls, r.Method+" "+r.URL.Path)
		intercept := f.intercept
		f.mu.Unlock()
		if intercept != nil && intercept(w, r) {
			return
		}
		defer f.lock()()
		if !f.authorized(r) {
			refuse(http.StatusUnauthorized, "Bad credentials")(w, r)
			return
		}
		f.serveWithETag(routes, w, r)
	}
}

// serveWithETag makes the tag of the body alone, so a page keeps it when only its links change.
func (f *Forge) serveWithETag(routes http.Handler, w http.ResponseWriter, r *http.Request) {
	recorded := httptest.NewRecorder()
	routes.ServeHTTP(recorded, r)
	if r.Method == http.MethodGet && recorded.Code == http.StatusOK {
		etag := fmt.Sprintf(`W/"%x"`, sha256.Sum256(recorded.Body.Bytes()))
		w.Header().Set("ETag", etag)
		if r.Header.Get("If-None-Match") == etag {
			f.unchanged++
			w.WriteHeader(http.StatusNotModified)
			return
		}
	}
	maps.Copy(w.Header(), recorded.Header())
	w.WriteHeader(recorded.Code)
	_, _ = recorded.Body.WriteTo(w) // the caller may have gone
}

// An object is JSON as a forge sends it.
type object = map[string]any

// A reply is what a route answers. Routes return one, so that none can answer twice.
type reply = http.HandlerFunc

func answer(status int, value any) reply {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(value) // the caller may have gone
	}
}

func refuse(status int, message string) reply { return answer(status, object{"message": message}) }

func notFound() reply { return refuse(http.StatusNotFound, "Not Found") }

func readFields(r *http.Request) map[string]string {
	var sent object
	decoder := json.NewDecoder(r.Body)
	decoder.UseNumber()
	_ = decoder.Decode(&sent) // an empty map fails the checks that follow
	fields := map[string]string{}
	for name, value := range sent {
		fields[name] = fmt.Sprint(value)
	}
	return fields
}

// answerPage answers with the page of a listing that the request asks for.
func answerPage[T any](all []T, convert func(T) object) reply {
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		page, _ := strconv.Atoi(cmp.Or(query.Get("page"), "1"))
		size, _ := strconv.Atoi(cmp.Or(query.Get("per_page"), "20"))
		size = min(size, 100)
		if page*size < len(all) {
			query.Set("page", strconv.Itoa(page+1))
			w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, r.Host, r.URL.Path, query.Encode()))
		}
		converted := []object{}
		for _, item := range all[min((page-1)*size, len(all)):min(page*size, len(all))] {
			converted = append(converted, convert(item))
		}
		answer(http.StatusOK, converted)(w, r)
	}
}
