package load

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	opabundle "github.com/open-policy-agent/opa/v1/bundle"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"oras.land/oras-go/v2/content"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
)

func denying(pkg, message string) string {
	return fmt.Sprintf("package %s\ndeny contains %q\n", pkg, message)
}

// opaArchive is written, and perhaps signed, by OPA's own code.
func opaArchive(t testing.TB, source, key string) []byte {
	t.Helper()
	b := opabundle.Bundle{
		Manifest: opabundle.Manifest{Revision: "r1"}, Data: map[string]any{"limit": 1},
		Modules: []opabundle.ModuleFile{{URL: "/p.rego", Path: "/p.rego", Raw: []byte(source)}},
	}
	if key != "" {
		must.Succeed(t, b.GenerateSignature(opabundle.NewSigningConfig(key, "HS256", ""), "any", false))
	}
	var archive bytes.Buffer
	must.Succeed(t, opabundle.NewWriter(&archive).DisableFormat(true).Write(b))
	return archive.Bytes()
}

func packed(t testing.TB, files bundle.Files) []byte {
	t.Helper()
	var archive bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&archive, gzip.BestSpeed)
	entries := tar.NewWriter(zipped)
	for name, data := range files {
		must.Succeed(t, entries.WriteHeader(&tar.Header{Name: name, Size: int64(len(data))}))
		_, err := entries.Write(data)
		must.Succeed(t, err)
	}
	must.Succeed(t, errors.Join(entries.Close(), zipped.Close()))
	return archive.Bytes()
}

func constant(text string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return text, nil }
}

func hmacKey(key string) bundle.Verification {
	return bundle.Verification{Key: constant(key), Algorithm: "HS256"}
}

func serving(t *testing.T, l *Loader) string { return denials(t, l.Current(t.Context()), nil, `{}`) }

func TestSignatures(t *testing.T) {
	signed := opaArchive(t, denying("p", "one"), "secret")
	edited := func(edit func(bundle.Files)) []byte {
		files, err := bundle.ReadArchive(signed)
		must.Succeed(t, err)
		edit(files)
		return packed(t, files)
	}
	for name, c := range map[string]struct {
		archive      []byte
		verification bundle.Verification
		want         string
	}{
		"signed":         {signed, hmacKey("secret"), ""},
		"skipped":        {signed, bundle.Verification{Skip: true}, ""},
		"no key":         {signed, bundle.Verification{}, "there is no key to verify it"},
		"another key":    {signed, hmacKey("other"), "signature is not valid"},
		"another scope":  {signed, bundle.Verification{Key: constant("secret"), Algorithm: "HS256", Scope: "prod"}, "scope mismatch"},
		"unsigned":       {opaArchive(t, denying("p", "one"), ""), hmacKey("secret"), "has no signature"},
		"a changed file": {edited(func(f bundle.Files) { f["p.rego"] = []byte("package p") }), hmacKey("secret"), "digest mismatch"},
		"an added file":  {edited(func(f bundle.Files) { f["exception.yaml"] = nil }), hmacKey("secret"), "exception.yaml not included"},
		"a missing file": {edited(func(f bundle.Files) { delete(f, "p.rego") }), hmacKey("secret"), `missing: ["p.rego"]`},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "bundle.tar.gz")
			must.Succeed(t, os.WriteFile(path, c.archive, 0o600))
			l, err := New(t.Context(), Options{Sources: []string{path, "builtin:baseline"}, Verification: c.verification})
			if c.want != "" {
				wantError(t, err, c.want)
				return
			}
			must.Succeed(t, err)
			if serving(t, l) != "one" || l.Status().Sources[0].Revision != "r1" {
				t.Errorf("serving %q with %+v", serving(t, l), l.Status())
			}
		})
	}
}

func TestBadSourcesAreNamed(t *testing.T) {
	huge := filepath.Join(t.TempDir(), "huge.tar.gz")
	half := make([]byte, bundle.MaxBytes/2+1)
	must.Succeed(t, os.WriteFile(huge, packed(t, bundle.Files{"a": half, "b": half}), 0o600))
	for source, want := range map[string]string{
		"builtin:strict":                      "there are baseline",
		"no/such/folder":                      "policies no/such/folder: no such file or folder",
		t.TempDir():                           "it holds no Rego",
		"loader_test.go":                      "it is not a .tar.gz bundle",
		huge:                                  "larger than 64 MiB",
		"ftp://127.0.0.1/b":                   "a remote source is https:// or oci://",
		"https://me:hunter2@127.0.0.1/b":      "credentials go in --policy-token",
		"http://127.0.0.1:1/b?secret=hunter2": "policies http://127.0.0.1:1/b: dial tcp",
	} {
		_, err := New(t.Context(), Options{Sources: []string{source}})
		wantError(t, err, want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows a secret: %v", err)
		}
	}
	// Only parsed, so that nothing is dialled even if the guard breaks.
	_, err := bundle.NewSource("http://bundles.invalid/b", bundle.Options{})
	wantError(t, err, "http:// is for loopback only")
}

// A bundleService is a stand-in for any HTTP server with ETags.
type bundleService struct {
	*httptest.Server
	mutex   sync.Mutex
	archive []byte
	answers []int
}

func newBundleService(t *testing.T, archive []byte) *bundleService {
	s := &bundleService{archive: archive}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		status, etag := http.StatusOK, fmt.Sprintf(`"%x"`, sha256.Sum256(s.archive))
		if r.Header.Get("Authorization") != "Bearer token" {
			status = http.StatusUnauthorized
		} else if r.Header.Get("If-None-Match") == etag {
			status = http.StatusNotModified
		}
		s.answers = append(s.answers, status)
		w.Header().Set("ETag", etag)
		w.WriteHeader(status)
		_, _ = w.Write(s.archive)
	}))
	t.Cleanup(s.Close)
	return s
}

// swap publishes an archive, and returns the statuses given since the last swap.
func (s *bundleService) swap(archive []byte) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	answers := fmt.Sprint(s.answers)
	s.answers = nil
	if archive != nil {
		s.archive = archive
	}
	return answers
}

func TestFreshnessIsCheckedWithinARequest(t *testing.T) {
	service, now := newBundleService(t, opaArchive(t, denying("p", "one"), "secret")), testTime
	options := Options{Sources: []string{service.URL}, Verification: hmacKey("secret"), InRequest: true, Now: func() time.Time { return now }}
	_, err := New(t.Context(), options)
	wantError(t, err, "the service answered 401")
	if fault.KindOf(err) != fault.Unavailable {
		t.Errorf("the error is %s", fault.KindOf(err))
	}
	options.Token = constant("token")
	l, err := New(t.Context(), options)
	must.Succeed(t, err)

	for _, step := range []struct {
		publish          []byte
		wait             time.Duration
		serving, answers string
		stale            bool
	}{
		{nil, time.Minute, "one", "[304]", false},
		{opaArchive(t, denying("p", "two"), "secret"), time.Second, "one", "[]", false},
		{nil, time.Minute, "two", "[200]", false},
		{opaArchive(t, denying("p", "forged"), "other"), time.Minute, "two", "[200]", true},
		{opaArchive(t, denying("p", "two"), "secret"), time.Minute, "two", "[304]", false},
	} {
		service.swap(step.publish)
		now = now.Add(step.wait)
		if got, answers := serving(t, l), service.swap(nil); got != step.serving || answers != step.answers || (l.Err() != nil) != step.stale {
			t.Errorf("serving %q after %s with health %v; want %+v", got, answers, l.Err(), step.answers)
		}
	}
}

func TestRedisSparesAColdStartTheDownload(t *testing.T) {
	shared, err := cache.Open(cache.Options{URL: sandboxtest.Redis(t).URL, Module: "postern"})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, shared.Close()) })
	service, now := newBundleService(t, opaArchive(t, denying("p", "one"), "secret")), testTime
	start := func(answers string) *Loader {
		t.Helper()
		l, err := New(t.Context(), Options{
			Sources: []string{service.URL}, Token: constant("token"), Verification: hmacKey("secret"), Cache: shared,
			Now: func() time.Time { return now },
		})
		must.Succeed(t, err)
		if got := service.swap(nil); got != answers || serving(t, l) != "one" {
			t.Errorf("serving %q after %s, want %s", serving(t, l), got, answers)
		}
		return l
	}
	start("[200]")
	start("[]")
	now = now.Add(time.Hour)
	l := start("[304]")

	forged, err := json.Marshal(map[string]any{
		"format": 1, "tag": "tag", "checked": now, "archive": opaArchive(t, denying("p", "forged"), "other"),
	})
	must.Succeed(t, err)
	key := fmt.Sprintf("bundle:%x", sha256.Sum256([]byte(l.options.Sources[0])))
	shared.Set(t.Context(), key, forged, time.Hour)
	start("[200]")
}

func TestExtensionsMayBeInCapitals(t *testing.T) {
	dir := t.TempDir()
	must.Succeed(t, os.WriteFile(dir+"/P.REGO", []byte(denying("p", "one")), 0o600))
	for _, source := range []string{dir, dir + "/P.REGO"} {
		l, err := New(t.Context(), Options{Sources: []string{source}})
		must.Succeed(t, err)
		if serving(t, l) != "one" {
			t.Errorf("%s serves %q", source, serving(t, l))
		}
	}
}

func TestABrokenSourceLeavesItsLastGoodBundleServing(t *testing.T) {
	a, b := t.TempDir(), t.TempDir()
	write := func(dir, text string) { must.Succeed(t, os.WriteFile(dir+"/p.rego", []byte(text), 0o600)) }
	write(a, denying("a", "a1"))
	write(b, denying("b", "b1"))
	l, err := New(t.Context(), Options{Sources: []string{a, b}})
	must.Succeed(t, err)

	for _, step := range []struct{ dir, text, serving, failure string }{
		{a, denying("a", "a2"), "a2; b1", ""},
		{a, "package a\ndeny contains {", "a2; b1", a + "/p.rego:2"},
		{a, "package a\ndeny contains unsafe", "a2; b1", "var unsafe is unsafe"},
		{b, denying("b", "b2"), "a2; b2", "var unsafe is unsafe"},
		{a, denying("a", "a3"), "a3; b2", ""},
	} {
		write(step.dir, step.text)
		err := l.Reload(t.Context())
		stale := testutil.ToFloat64(l.metrics.stale.WithLabelValues(a)) == 1
		if failed := step.failure != ""; (err != nil) != failed || (l.Err() != nil) != failed || stale != failed {
			t.Errorf("%q: Reload %v, health %v, stale %v", step.text, err, l.Err(), stale)
		}
		status := l.Status()
		if serving(t, l) != step.serving || !strings.Contains(status.Sources[0].Error, step.failure) || status.Sources[1].Error != "" {
			t.Errorf("%q: serving %q with %+v", step.text, serving(t, l), status)
		}
	}
}

// The registry is a stand-in that serves the two kinds of path that a pull asks for.
func TestARegistry(t *testing.T) {
	blobs := map[string]ocispec.Descriptor{}
	add := func(mediaType string, data []byte) ocispec.Descriptor {
		descriptor := content.NewDescriptorFromBytes(mediaType, data)
		stored := descriptor
		stored.Data = data
		blobs[descriptor.Digest.String()], blobs["v1"] = stored, stored
		return descriptor
	}
	layers := []ocispec.Descriptor{
		add("text/plain", []byte("readme")), add(ocispec.MediaTypeImageLayerGzip, opaArchive(t, denying("p", "one"), "")),
	}
	manifest, _ := json.Marshal(ocispec.Manifest{Layers: layers})
	index, _ := json.Marshal(ocispec.Index{Manifests: []ocispec.Descriptor{add(ocispec.MediaTypeImageManifest, manifest)}})
	add(ocispec.MediaTypeImageIndex, index)

	gets := make(chan string, 10)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "pw" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		blob := blobs[filepath.Base(r.URL.Path)]
		if r.Method == http.MethodGet {
			gets <- blob.MediaType
		}
		w.Header().Set("Content-Type", blob.MediaType)
		w.Header().Set("Docker-Content-Digest", blob.Digest.String())
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(blob.Data))
	}))
	defer registry.Close()

	options := Options{Sources: []string{"oci://" + registry.Listener.Addr().String() + "/team/policies:v1"}, Token: constant("me:wrong")}
	_, err := New(t.Context(), options)
	wantError(t, err, "the registry answered 401")
	options.Token = constant("me:pw")
	l, err := New(t.Context(), options)
	must.Succeed(t, err)
	must.Succeed(t, l.Reload(t.Context()))
	if serving(t, l) != "one" || len(gets) != 3 {
		t.Errorf("serving %q after %d downloads; want the index, the manifest and the layer, once", serving(t, l), len(gets))
	}
}

func FuzzReadArchive(f *testing.F) {
	f.Add(opaArchive(f, denying("p", "one"), "secret"))
	f.Add(packed(f, bundle.Files{"../../p.rego": nil, "./a//data.json": []byte("{}")}))
	f.Add([]byte("\x1f\x8b"))
	f.Fuzz(func(t *testing.T, archive []byte) {
		files, _ := bundle.ReadArchive(archive)
		for name := range files {
			if strings.HasPrefix(name, "/") || strings.HasPrefix(name, "../") {
				t.Errorf("%q is outside the bundle", name)
			}
		}
	})
}

func FuzzParseNeed(f *testing.F) {
	for _, seed := range []string{"v1/Pod", "a/v1/K or b/v1/K", "Pod", "/", "a/b/c/d", "v1/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if need, err := policies.ParseNeed(text); err == nil && (need[0].Kind == "" || need[0].Version == "") {
			t.Errorf("%q gave %v", text, need)
		}
	})
}
