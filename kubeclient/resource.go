package kubeclient

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Resource is a kind together with what its URL needs.
type Resource struct {
	Group      string `json:"group,omitempty"`
	Version    string `json:"version"`
	Kind       string `json:"kind"`
	Plural     string `json:"plural"`
	Namespaced bool   `json:"namespaced"`
}

// Resources that every cluster has. [Client.Resolve] finds the others.
var (
	Namespaces      = Resource{"", "v1", "Namespace", "namespaces", false}
	Pods            = Resource{"", "v1", "Pod", "pods", true}
	Services        = Resource{"", "v1", "Service", "services", true}
	ConfigMaps      = Resource{"", "v1", "ConfigMap", "configmaps", true}
	Secrets         = Resource{"", "v1", "Secret", "secrets", true}
	ServiceAccounts = Resource{"", "v1", "ServiceAccount", "serviceaccounts", true}
	Events          = Resource{"", "v1", "Event", "events", true}
	Deployments     = Resource{"apps", "v1", "Deployment", "deployments", true}
	Leases          = Resource{"coordination.k8s.io", "v1", "Lease", "leases", true}
)

// GroupVersionKind is the kind that the resource holds.
func (r Resource) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// Path gives the escaped path of the resource in a namespace, which may be
// empty, followed by the segments: a name, a subresource and so on. A segment
// that could lead anywhere else is an error.
func (r Resource) Path(namespace string, segments ...string) (string, error) {
	parts := groupVersionSegments(r.GroupVersionKind().GroupVersion())
	switch {
	case r.Namespaced && namespace != "":
		parts = append(parts, "namespaces", namespace)
	case r.Namespaced && len(segments) > 0:
		return "", fmt.Errorf("%s %q needs a namespace", cmp.Or(r.Kind, r.Plural), segments[0])
	}
	return joinSegments(append(append(parts, r.Plural), segments...))
}

func groupVersionSegments(version schema.GroupVersion) []string {
	if version.Group == "" {
		return []string{"api", version.Version}
	}
	return []string{"apis", version.Group, version.Version}
}

func joinSegments(segments []string) (string, error) {
	var path strings.Builder
	for _, segment := range segments {
		if segment == "" || segment == "." || segment == ".." || strings.ContainsAny(segment, "/%") {
			return "", fmt.Errorf("%q is not a valid name", segment)
		}
		path.WriteByte('/')
		path.WriteString(url.PathEscape(segment))
	}
	return path.String(), nil
}
