package source

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
)

// A helmServer is the apiserver that Helm talks to while it renders a chart. It answers discovery, and reads of what
// the environment lets a chart see. So Helm never holds a credential, and can write nothing.
type helmServer struct {
	environment Environment
	namespace   string
	version     version.Info

	mu        sync.Mutex
	resources map[schema.GroupVersion][]metav1.APIResource
	// secrets are those that Helm was shown, and failure is why it could not be shown something.
	secrets []map[string]any
	failure error
}

func newHelmServer(ctx context.Context, options Options) (*helmServer, error) {
	served, discovery, err := options.Environment.Capabilities(ctx)
	if err != nil {
		return nil, err
	}
	s := &helmServer{
		environment: options.Environment, namespace: options.namespace(), version: served,
		resources: map[schema.GroupVersion][]metav1.APIResource{},
	}
	if wanted := strings.TrimPrefix(options.Helm.KubeVersion, "v"); wanted != "" {
		parts := append(strings.Split(wanted, "."), "0", "0")
		s.version = version.Info{GitVersion: "v" + strings.Join(parts[:max(3, len(parts)-2)], "."), Major: parts[0], Minor: parts[1]}
	}

	for _, resource := range discovery.Resources {
		at := resource.GroupVersionKind().GroupVersion()
		s.resources[at] = append(s.resources[at], metav1.APIResource{Name: resource.Plural, Kind: resource.Kind, Namespaced: resource.Namespaced})
	}
	for _, down := range discovery.Unavailable {
		s.advertise(down.String())
	}
	for _, text := range options.Helm.APIVersions {
		s.advertise(text)
	}
	return s, nil
}

// advertise adds GROUP/VERSION or GROUP/VERSION/Kind to discovery, and reports whether that is new.
func (s *helmServer) advertise(text string) bool {
	kind := ""
	if cut := strings.LastIndex(text, "/"); cut >= 0 && text[cut+1:] != strings.ToLower(text[cut+1:]) {
		text, kind = text[:cut], text[cut+1:]
	}
	at, err := schema.ParseGroupVersion(text)

	s.mu.Lock()
	defer s.mu.Unlock()
	resources, known := s.resources[at]
	if err != nil || known && (kind == "" || slices.ContainsFunc(resources, func(r metav1.APIResource) bool { return r.Kind == kind })) {
		return false
	}
	if kind != "" {
		resources = append(resources, metav1.APIResource{Name: strings.ToLower(kind), Kind: kind, Namespaced: true})
	}
	s.resources[at] = resources
	return true
}

// listen serves on loopback until stop is called, and gives the kubeconfig that leads there.
func (s *helmServer) listen(ctx context.Context) (kubeconfig []byte, stop func() error, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	// Helm sends no token without TLS, so it is the random path that keeps this machine's other processes out.
	root := "/" + rand.Text()
	server := &http.Server{
		Handler: s.routes(root), ReadHeaderTimeout: 10 * time.Second,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	go func() { _ = server.Serve(listener) }() // it ends with stop

	const template = `{"apiVersion": "v1", "kind": "Config", "current-context": "postern",
		"clusters": [{"name": "postern", "cluster": {"server": "http://%s%s"}}],
		"contexts": [{"name": "postern", "context": {"cluster": "postern"}}]}`
	return fmt.Appendf(nil, template, listener.Addr(), root), server.Close, nil
}

func (s *helmServer) routes(root string) http.Handler {
	mux := http.NewServeMux()
	get := func(path string, answer func(*http.Request) (status int, body any)) {
		mux.HandleFunc("GET "+root+path, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			status, body := answer(r)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body) // Helm reports an answer that breaks off
		})
	}
	get("/version", func(*http.Request) (int, any) { return http.StatusOK, s.version })
	get("/api", func(*http.Request) (int, any) {
		return http.StatusOK, metav1.APIVersions{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIVersions"}, Versions: []string{"v1"}}
	})
	get("/apis", s.groups)
	for _, prefix := range []string{"/api/{version}", "/apis/{group}/{version}"} {
		get(prefix, s.resourceList)
		get(prefix+"/{resource}", s.lookUp)
		get(prefix+"/namespaces/{namespace}/{resource}", s.lookUp)
		get(prefix+"/namespaces/{namespace}/{resource}/{name}", s.lookUp)
	}
	return mux
}

func (s *helmServer) groups(*http.Request) (int, any) {
	groups := map[string]metav1.APIGroup{}
	for at := range s.resources {
		group := groups[at.Group]
		group.Name = at.Group
		group.PreferredVersion = metav1.GroupVersionForDiscovery{GroupVersion: at.String(), Version: at.Version}
		group.Versions = append(group.Versions, group.PreferredVersion)
		groups[at.Group] = group
	}
	delete(groups, "")

	// A chart can print the list, so its order must not look generated.
	var list metav1.APIGroupList
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		slices.SortFunc(groups[name].Versions, func(a, b metav1.GroupVersionForDiscovery) int { return strings.Compare(a.Version, b.Version) })
		list.Groups = append(list.Groups, groups[name])
	}
	return http.StatusOK, list
}

func groupVersionOf(r *http.Request) schema.GroupVersion {
	return schema.GroupVersion{Group: r.PathValue("group"), Version: r.PathValue("version")}
}

func (s *helmServer) resourceList(r *http.Request) (int, any) {
	at := groupVersionOf(r)
	if at.Group == "" && at.Version != "v1" { // Helm looks up an object of a kind that it does not know at /api/NAME.
		return http.StatusNotFound, metav1.Status{Status: metav1.StatusFailure}
	}
	return http.StatusOK, metav1.APIResourceList{GroupVersion: at.String(), APIResources: s.resources[at]}
}

// lookUp answers a get or a list. A list across namespaces finds the environment's objects alone.
func (s *helmServer) lookUp(r *http.Request) (int, any) {
	at, namespace, name := groupVersionOf(r), r.PathValue("namespace"), r.PathValue("name")
	index := slices.IndexFunc(s.resources[at], func(known metav1.APIResource) bool { return known.Name == r.PathValue("resource") })
	found := []map[string]any{}
	if index >= 0 && (namespace == "" || namespace == s.namespace) {
		objects, err := s.environment.Objects(r.Context(), at.WithKind(s.resources[at][index].Kind))
		if err != nil {
			s.failure = err
			return http.StatusInternalServerError, metav1.Status{Status: metav1.StatusFailure}
		}
		for _, one := range objects {
			if name == "" || name == object.String(one, "metadata", "name") {
				found = append(found, one)
			}
		}
	}
	if len(found) > 0 && object.IsSecret(found[0]) {
		s.secrets = append(s.secrets, found...)
	}

	switch {
	case name == "":
		return http.StatusOK, map[string]any{"apiVersion": "v1", "kind": "List", "items": found}
	case len(found) == 0:
		return http.StatusNotFound, metav1.Status{Status: metav1.StatusFailure}
	}
	return http.StatusOK, found[0]
}

// explain gives the cause of a render's failure, without the values of the Secrets that the chart has read.
func (s *helmServer) explain(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return fmt.Errorf("lookup: %w", s.failure)
	}
	return fault.KindOf(err).Errorf("%s", object.Redactor(s.secrets...)(err.Error()))
}
