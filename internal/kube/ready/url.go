package ready

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/kube/object"
)

// A URLRule says where an environment's URL comes from: the object or output
// that it names, else Host, else the only Ingress, HTTPRoute or LoadBalancer.
type URLRule struct {
	Host    string `json:"host,omitempty"`
	Ingress string `json:"ingress,omitempty"`
	Route   string `json:"route,omitempty"`
	Service string `json:"service,omitempty"`
	// Output is a status field of a kro instance: "url" or "Kind/name:url".
	Output string `json:"output,omitempty"`
	// Scheme is "http" or "https". Without it, the object's TLS decides.
	Scheme string `json:"scheme,omitempty"`
	Port   int32  `json:"port,omitempty"`
	Path   string `json:"path,omitempty"`
}

// An endpoint is what an object says of how to reach it.
type endpoint struct {
	host, port, path string
	secure           bool
}

// URL finds the environment's URL among its live objects. While the address is
// awaited, the verdict is not ready, and its reason names the object. An
// environment that offers no URL is ready without one.
func (j Judge) URL(rule URLRule, objects []*unstructured.Unstructured) (string, Verdict) {
	grace := period(j.Grace.Address, 5*time.Minute)
	var kind schema.GroupKind
	switch {
	case rule.Output != "":
		return j.outputURL(rule, objects, grace)
	case rule.Ingress != "":
		kind = ingressKind
	case rule.Route != "":
		kind = routeKind
	case rule.Service != "":
		kind = serviceKind
	case rule.Host != "":
		return rule.AtHost(CoversHost(objects, rule.Host)), Done()
	default:
		return j.discoverURL(rule, objects)
	}
	name := cmp.Or(rule.Ingress, rule.Route, rule.Service)
	for _, live := range ofKind(objects, kind) {
		if live.GetName() != name {
			continue
		}
		if address := rule.format(endpointOf(live, objects)); address != "" {
			return address, Done()
		}
		return "", j.tolerate(grace, kind.Kind+"/"+name, "waiting for an address")
	}
	return "", j.tolerate(grace, kind.Kind+"/"+name, "the URL comes from it, but the environment has none")
}

// discoverURL waits only briefly, and never fails: nobody asked for this URL,
// and many clusters never give a load balancer an address.
func (j Judge) discoverURL(rule URLRule, objects []*unstructured.Unstructured) (string, Verdict) {
	balancers := slices.DeleteFunc(ofKind(objects, serviceKind), func(service *unstructured.Unstructured) bool {
		return textAt(service.Object, "spec", "type") != "LoadBalancer"
	})
	for _, candidates := range [][]*unstructured.Unstructured{ofKind(objects, ingressKind), ofKind(objects, routeKind), balancers} {
		if len(candidates) != 1 {
			continue
		}
		live := candidates[0]
		address := rule.format(endpointOf(live, objects))
		verdict := j.tolerate(period(j.Grace.Address, 20*time.Second), live.GetKind()+"/"+live.GetName(), "waiting for an address")
		if address != "" || verdict.State == Failed {
			verdict = Done()
		}
		return address, verdict
	}
	return "", Done()
}

func (j Judge) outputURL(rule URLRule, objects []*unstructured.Unstructured, grace time.Duration) (string, Verdict) {
	instance, field := "", rule.Output
	if colon := strings.LastIndexByte(rule.Output, ':'); colon >= 0 {
		instance, field = rule.Output[:colon], rule.Output[colon+1:]
	}
	for _, live := range objects {
		id := live.GetKind() + "/" + live.GetName()
		value := textAt(statusOf(live), strings.Split(field, ".")...)
		if value == "" || instance != id && (instance != "" || !j.isKroInstance(live)) {
			continue
		}
		if !strings.Contains(value, "://") {
			value = "http://" + value
		}
		if parsed, err := url.Parse(value); err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") {
			at := endpoint{host: parsed.Hostname(), port: parsed.Port(), path: parsed.Path, secure: parsed.Scheme == "https"}
			if address := rule.format(at); address != "" {
				return address, Done()
			}
		}
		return "", Failure(fmt.Sprintf("%s: the output %s is not a host or an HTTP URL", id, field))
	}
	return "", j.tolerate(grace, instance, "waiting for the output "+field)
}

func ofKind(objects []*unstructured.Unstructured, kind schema.GroupKind) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(objects), func(live *unstructured.Unstructured) bool {
		return live.GroupVersionKind().GroupKind() != kind
	})
}

func endpointOf(live *unstructured.Unstructured, all []*unstructured.Unstructured) endpoint {
	switch live.GroupVersionKind().GroupKind() {
	case ingressKind:
		for _, rule := range object.Maps(live.Object, "spec", "rules") {
			if host := textAt(rule, "host"); isHost(host) {
				return endpoint{host: host, secure: hasTLS(live, host)}
			}
		}
		return endpoint{host: balancerAddress(live), secure: hasTLS(live, "")}
	case routeKind:
		return routeEndpoint(live, ofKind(all, schema.GroupKind{Group: gatewayGroup, Kind: "Gateway"}))
	}
	at := endpoint{host: balancerAddress(live)}
	for _, port := range object.Maps(live.Object, "spec", "ports") {
		number, name := textAt(port, "port"), textAt(port, "name")
		web := number == "80" || number == "443" || name == "http" || name == "https"
		if web || at.port == "" {
			at.port, at.secure = number, number == "443" || name == "https"
		}
		if web {
			break
		}
	}
	return at
}

// routeEndpoint takes the route's host, else the address of a Gateway of the environment's own.
func routeEndpoint(route *unstructured.Unstructured, gateways []*unstructured.Unstructured) endpoint {
	for _, entry := range object.List(route.Object, "spec", "hostnames") {
		if host, _ := entry.(string); isHost(host) {
			return endpoint{host: host}
		}
	}
	for _, parent := range object.Maps(route.Object, "spec", "parentRefs") {
		for _, gateway := range gateways {
			address, listener := firstMap(statusOf(gateway), "addresses"), firstMap(gateway.Object, "spec", "listeners")
			if gateway.GetName() == textAt(parent, "name") && address != nil && listener != nil {
				return endpoint{host: textAt(address, "value"), port: textAt(listener, "port"), secure: listener["protocol"] == "HTTPS"}
			}
		}
	}
	return endpoint{}
}

func firstMap(fields map[string]any, path ...string) map[string]any {
	for _, entry := range object.Maps(fields, path...) {
		return entry
	}
	return nil
}

func balancerAddress(live *unstructured.Unstructured) string {
	for _, entry := range object.Maps(statusOf(live), "loadBalancer", "ingress") {
		if address := cmp.Or(textAt(entry, "hostname"), textAt(entry, "ip")); address != "" {
			return address
		}
	}
	return ""
}

// CoversHost reports whether any of the objects is an Ingress with TLS for a host.
func CoversHost(objects []*unstructured.Unstructured, host string) bool {
	return slices.ContainsFunc(ofKind(objects, ingressKind), func(ingress *unstructured.Unstructured) bool { return hasTLS(ingress, host) })
}

func hasTLS(ingress *unstructured.Unstructured, host string) bool {
	_, domain, _ := strings.Cut(host, ".")
	for _, tls := range object.Maps(ingress.Object, "spec", "tls") {
		hosts := object.List(tls, "hosts")
		if len(hosts) == 0 || slices.Contains(hosts, any(host)) || slices.Contains(hosts, any("*."+domain)) {
			return true
		}
	}
	return false
}

func isHost(text string) bool {
	return net.ParseIP(text) != nil || len(validation.IsDNS1123Subdomain(strings.ToLower(text))) == 0
}

// AtHost is the URL at the rule's own host.
func (r URLRule) AtHost(secure bool) string { return r.format(endpoint{host: r.Host, secure: secure}) }

// format gives "" for an endpoint that has no host yet.
func (r URLRule) format(at endpoint) string {
	if !isHost(at.host) {
		return ""
	}
	address := url.URL{Scheme: "http", Path: cmp.Or(r.Path, at.path)}
	if at.secure {
		address.Scheme = "https"
	}
	address.Scheme = cmp.Or(r.Scheme, address.Scheme)
	if r.Port != 0 {
		at.port = strconv.Itoa(int(r.Port))
	}
	if at.port == "80" && address.Scheme == "http" || at.port == "443" && address.Scheme == "https" {
		at.port = ""
	}
	address.Host = strings.TrimSuffix(net.JoinHostPort(at.host, at.port), ":")
	return address.String()
}
