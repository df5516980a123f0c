package asleep

import (
	"net/netip"
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/object"
)

const (
	// PageName is the name of the Service, in the environment's namespace, that leads to the waiting page.
	PageName = "postern-asleep"
	pagePort = int64(80)
)

// The kinds of [PageManifests].
var (
	ServiceType = apply.Type{APIVersion: "v1", Kind: "Service"}
	SliceType   = apply.Type{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"}
)

// diversions change only a route's backends. Its hosts, TLS, annotations and filters stay, and so the operator's login does.
var diversions = map[string]func(manifest fields){
	"Ingress.networking.k8s.io":           divertIngress,
	"HTTPRoute.gateway.networking.k8s.io": divertHTTPRoute,
}

// Diverts reports whether a kind is a route whose sleeping form leads to the waiting page.
func Diverts(kind schema.GroupKind) bool { return diversions[kind.String()] != nil }

func divertIngress(manifest fields) {
	for _, rule := range object.Maps(manifest, "spec", "rules") {
		if object.String(rule, "host") == "" {
			continue // the page tells environments apart by their hosts
		}
		for _, path := range object.Maps(rule, "http", "paths") {
			service := object.Map(path, "backend", "service")
			// That port's name makes the backend an action of AWS's load balancer, such as a redirect.
			if service != nil && object.String(service, "port", "name") != "use-annotation" {
				service["name"], service["port"] = PageName, fields{"number": pagePort}
			}
		}
	}
}

func divertHTTPRoute(manifest fields) {
	if len(object.List(manifest, "spec", "hostnames")) == 0 {
		return
	}
	for _, rule := range object.Maps(manifest, "spec", "rules") {
		for _, backend := range object.Maps(rule, "backendRefs") {
			if kind := object.String(backend, "kind"); kind == "" || kind == "Service" {
				backend["name"], backend["port"] = PageName, pagePort
				delete(backend, "namespace")
			}
		}
	}
}

// Serves reports whether a host is among a route's, which may be wildcards.
func Serves(hosts []string, host string) bool {
	return slices.ContainsFunc(hosts, func(pattern string) bool {
		suffix, wild := strings.CutPrefix(pattern, "*")
		return pattern == host || (wild && strings.HasSuffix(host, suffix))
	})
}

// PageManifests gives a Service with no selector, and the EndpointSlice that points it at the waiting page.
// An Ingress cannot name a Service in another namespace, and Traefik refuses an ExternalName unless it is told otherwise.
func PageManifests(namespace string, page netip.AddrPort) []map[string]any {
	family := discoveryv1.AddressTypeIPv4
	if page.Addr().Is6() {
		family = discoveryv1.AddressTypeIPv6
	}
	labels := fields{discoveryv1.LabelServiceName: PageName, discoveryv1.LabelManagedBy: "postern.dev"}
	return []map[string]any{{
		"apiVersion": ServiceType.APIVersion, "kind": ServiceType.Kind,
		"metadata": fields{"name": PageName, "namespace": namespace},
		"spec":     fields{"ports": []any{fields{"name": "http", "port": pagePort}}},
	}, {
		"apiVersion": SliceType.APIVersion, "kind": SliceType.Kind,
		"metadata":    fields{"name": PageName, "namespace": namespace, "labels": labels},
		"addressType": string(family),
		"ports":       []any{fields{"name": "http", "port": int64(page.Port())}},
		"endpoints":   []any{fields{"addresses": []any{page.Addr().String()}, "conditions": fields{"ready": true}}},
	}}
}
