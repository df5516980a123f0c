package image

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/object"
)

// serveRegistry holds one image for two platforms, under the tag 1 of every repository, and asks for a login.
func serveRegistry(t *testing.T) (host string, index digest.Digest, calls *atomic.Int32) {
	t.Helper()
	type blob struct{ mediaType, content string }
	blobs := map[string]blob{}
	add := func(mediaType, content string) string {
		sum := digest.FromString(content)
		blobs[sum.String()] = blob{mediaType, content}
		return fmt.Sprintf(`"mediaType": %q, "digest": %q, "size": %d`, mediaType, sum, len(content))
	}
	platform := func(architecture string) string {
		config := add(ocispec.MediaTypeImageConfig, `{"architecture": "`+architecture+`"}`)
		manifest := add(ocispec.MediaTypeImageManifest, `{"config": {`+config+`}, "layers": [{"size": 7}]}`)
		return `{` + manifest + `, "platform": {"os": "linux", "architecture": "` + architecture + `"}}`
	}
	blobs["1"] = blob{ocispec.MediaTypeImageIndex, `{"manifests": [` + platform("arm64") + `,` + platform("amd64") + `]}`}
	add(ocispec.MediaTypeImageIndex, blobs["1"].content)

	calls = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		found, exists := blobs[path.Base(r.URL.Path)]
		switch user, password, _ := r.BasicAuth(); {
		case user != "robot" || password != "hunter2":
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case !exists:
			w.WriteHeader(http.StatusNotFound)
		default:
			w.Header().Set("Content-Type", found.mediaType)
			w.Header().Set("Content-Length", strconv.Itoa(len(found.content)))
			w.Header().Set("Docker-Content-Digest", digest.FromString(found.content).String())
			_, _ = w.Write([]byte(found.content))
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), digest.FromString(blobs["1"].content), calls
}

func login(context.Context) (string, error) { return "robot:hunter2", nil }

func TestMetadataIsReadFromAListedRegistryAndKeptForAMinute(t *testing.T) {
	t.Parallel()
	host, index, calls := serveRegistry(t)
	now := time.Now()
	registries := NewRegistries([]Registry{{Prefix: host}, {Prefix: host + "/acme/", Token: login}}, func() time.Time { return now })
	image := host + "/acme/web:1"

	metadata := must.Get(registries.Metadata(t.Context(), image))(t)
	layers := object.Value(metadata, "manifest", "layers")
	got := fmt.Sprint(metadata["resolvedImage"], layers, metadata["config"], metadata["imageIndex"] != nil)
	if want := image + "@" + index.String() + "[map[size:7]] map[architecture:amd64] true"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	first := calls.Load()
	must.Get(registries.Metadata(t.Context(), image))(t)
	if calls.Load() != first {
		t.Error("it asked again within a minute")
	}
	now = now.Add(maxAge)
	must.Get(registries.Metadata(t.Context(), image))(t)
	if calls.Load() == first {
		t.Error("it did not ask again after a minute")
	}
}

func TestAnImageOutsideTheListIsRefusedWithoutACall(t *testing.T) {
	t.Parallel()
	host, _, calls := serveRegistry(t)
	other, _, otherCalls := serveRegistry(t)
	registries := NewRegistries([]Registry{{Prefix: host + "/acme", Token: login}}, time.Now)
	for _, image := range []string{other + "/acme/web:1", host + "/acme-other/web:1", host + "/acme/../other/web:1"} {
		if _, err := registries.Metadata(t.Context(), image); err == nil || calls.Load()+otherCalls.Load() > 0 {
			t.Errorf("%s: got %v, after %d calls", image, err, calls.Load()+otherCalls.Load())
		}
	}
}

func TestARefusalNamesTheStatusAndNoSecret(t *testing.T) {
	t.Parallel()
	host, _, _ := serveRegistry(t)
	wrong := func(context.Context) (string, error) { return "robot:s3cret", nil }
	_, err := NewRegistries([]Registry{{Prefix: host, Token: wrong}}, time.Now).Metadata(t.Context(), host+"/web:1")
	if text := fmt.Sprint(err); !strings.Contains(text, "401 Unauthorized") || strings.Contains(text, "s3cret") {
		t.Errorf("got %v", err)
	}
}
