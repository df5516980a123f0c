// Package chartrepotest serves charts on loopback, as an HTTP repository and as an OCI registry at once. Start at [New].
package chartrepotest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"postern.dev/postern/internal/document/archive"
	"postern.dev/postern/internal/fault/must"
)

// A Server has the same charts at both of its addresses.
type Server struct {
	HTTP, OCI string

	t        *testing.T
	mu       sync.Mutex
	files    map[string][]byte
	handlers map[string]http.HandlerFunc
	entries  map[string]string
	tags     map[string][]string
	login    string
	requests int
}

// New starts a server with no charts.
func New(t *testing.T) *Server {
	s := &Server{
		t: t, files: map[string][]byte{}, handlers: map[string]http.HandlerFunc{}, entries: map[string]string{}, tags: map[string][]string{},
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.HTTP, s.OCI = server.URL+"/charts", "oci://"+server.Listener.Addr().String()+"/charts"
	return s
}

// Publish packs files, by their names inside the chart, with a Chart.yaml.
func (s *Server) Publish(name, version string, files map[string]string) {
	described := fmt.Appendf(nil, "apiVersion: v2\nname: %s\nversion: %s\n", name, version)
	entries := []archive.File{{Name: name + "/Chart.yaml", Mode: 0o644, Content: described}}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		entries = append(entries, archive.File{Name: name + "/" + file, Mode: 0o644, Content: []byte(files[file])})
	}
	packed := must.Get(archive.TarGz(entries, archive.Options{}))(s.t)
	layer := ocispec.Descriptor{
		MediaType: "application/vnd.cncf.helm.chart.content.v1.tar+gzip", Digest: digest.FromBytes(packed), Size: int64(len(packed)),
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	file := name + "-" + version + ".tgz"
	s.files["/charts/"+file] = packed
	s.entries[name] += fmt.Sprintf("  - version: %s\n    digest: %s\n    urls:\n    - %s\n", version, layer.Digest.Encoded(), file)
	index := []byte("apiVersion: v1\nentries:\n")
	for chart, entries := range s.entries {
		index = fmt.Appendf(index, "  %s:\n%s", chart, entries)
	}
	s.files["/charts/index.yaml"] = index

	root, tag := "/v2/charts/"+name, strings.ReplaceAll(version, "+", "_")
	s.tags[name] = append(s.tags[name], tag)
	s.files[root+"/tags/list"] = must.Get(json.Marshal(map[string][]string{"tags": s.tags[name]}))(s.t)
	s.files[root+"/manifests/"+tag] = must.Get(json.Marshal(ocispec.Manifest{Layers: []ocispec.Descriptor{layer}}))(s.t)
	s.files[root+"/blobs/"+layer.Digest.String()] = packed
}

// Handle takes over the paths that hold a text.
func (s *Server) Handle(text string, handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[text] = handler
}

// RequireLogin makes every request need a user and a password.
func (s *Server) RequireLogin(user, password string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.login = user + ":" + password
}

// Requests counts the requests so far.
func (s *Server) Requests() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	user, password, _ := r.BasicAuth()
	if s.login != "" && s.login != user+":"+password {
		w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	for text, handler := range s.handlers {
		if strings.Contains(r.URL.Path, text) {
			handler(w, r)
			return
		}
	}
	data, found := s.files[r.URL.Path]
	if !found {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", ocispec.MediaTypeImageManifest) // only a manifest's type is read
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	w.Header().Set("Docker-Content-Digest", digest.FromBytes(data).String())
	_, _ = w.Write(data)
}
