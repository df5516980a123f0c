package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/naming"
)

// claimsHosts reports whether an annotation adds hosts to those in the spec, as ExternalDNS's and ingress controllers' aliases do.
func claimsHosts(annotation string) bool {
	owner, name, _ := strings.Cut(annotation, "/")
	if strings.HasPrefix(owner, "external-dns.") {
		return name == "hostname" || name == "internal-hostname"
	}
	return slices.Contains([]string{"host-aliases", "hostname-extension", "server-alias", "server-alias-regex"}, name)
}

// expandHost fills in a host's variables, and makes a valid DNS label of each part that is not one.
func expandHost(template string, variables *expander) (string, error) {
	written, err := variables.text(template)
	if err != nil || template == "" {
		return "", err
	}

	labels := strings.Split(strings.ToLower(written), ".")
	for i, label := range labels {
		if label != "" && len(validation.IsDNS1123Label(label)) > 0 {
			labels[i] = naming.UniqueSlug(label, label)
		}
	}
	host := strings.Join(labels, ".")
	if len(validation.IsDNS1123Subdomain(host)) > 0 {
		return "", fmt.Errorf("%q is not a valid host name", written)
	}
	return host, nil
}

// A hostMap replaces written hosts. The first that it meets becomes the environment's own host.
// Each other becomes a name in the same domain, which the same wildcard certificate covers.
type hostMap struct {
	own string
	// first is the written host that becomes own, once one has been chosen.
	first *string
	// generated is true if own belongs to a generated Ingress.
	generated bool
}

// owns reports whether a host is the environment's own, or below it.
func (h *hostMap) owns(host string) bool {
	wellFormed := len(validation.IsDNS1123Subdomain(strings.TrimPrefix(host, "*."))) == 0
	return wellFormed && strings.HasSuffix("."+host, "."+h.own)
}

func (h *hostMap) of(written string) string {
	written = strings.ToLower(written)
	if h.owns(written) {
		return written
	}
	if h.first == nil {
		h.first = &written
	}
	if written == *h.first || written == "" && !h.generated {
		return h.own
	}
	label, domain, _ := strings.Cut(h.own, ".")
	hint, _, _ := strings.Cut(written, ".")
	return strings.TrimSuffix(naming.UniqueSlug(label+"-"+hint, h.own, written)+"."+domain, ".")
}

// rewriteHosts moves every host that the items claim to, or beside, the environment's own.
func rewriteHosts(items []*item, own string, generated bool) {
	namesOwn := func(it *item) bool {
		return hasEntry(it.spec(), "rules", "host", own) || slices.Contains(object.List(it.spec(), "hostnames"), any(own))
	}
	hosts := &hostMap{own: own, generated: generated}
	if generated || slices.ContainsFunc(items, namesOwn) {
		hosts.first = &own
	}

	for _, it := range items {
		dropHostClaims(it, hosts)
		switch {
		case it.is(networkingGroup, "Ingress"):
			rewriteIngress(it, hosts)
		case it.is(gatewayGroup, "HTTPRoute", "GRPCRoute", "TLSRoute"):
			rewriteHostList(it, ensureMap(it.Content, "spec"), "spec", "hostnames", hosts)
		}
	}
	// Listeners come last, so that the environment's own host goes to a route.
	for _, it := range items {
		if it.is(gatewayGroup, "Gateway") {
			rewriteListeners(it, hosts)
		}
	}
}

// dropHostClaims keeps only the annotations whose every host is the environment's own.
func dropHostClaims(it *item, hosts *hostMap) {
	annotations := object.Map(it.metadata(), "annotations")
	foreign := func(host string) bool { return !hosts.owns(host) }
	for _, key := range sortedKeys(annotations) {
		if claimsHosts(key) && (strings.HasSuffix(key, "-regex") || slices.ContainsFunc(commaList(it.annotation(key)), foreign)) {
			it.remove(annotations, "metadata.annotations", key, "the blueprint chooses the hosts")
		}
	}
}

func rewriteIngress(it *item, hosts *hostMap) {
	spec := it.spec()
	// A default backend would answer for every host that the cluster has no rule for.
	if backend := object.Map(spec, "defaultBackend"); backend != nil {
		if len(object.List(spec, "rules")) == 0 {
			spec["rules"] = []any{fields{}}
		}
		for _, rule := range object.Maps(spec, "rules") {
			fallBackTo(rule, runtime.DeepCopyJSON(backend))
		}
		it.remove(spec, "spec", "defaultBackend", "it is now a rule for this environment's host")
	}
	for i, rule := range object.Maps(spec, "rules") {
		it.replace(rule, fmt.Sprintf("spec.rules[%d]", i), "host", hosts.of(object.String(rule, "host")))
	}
	for i, tls := range object.Maps(spec, "tls") {
		rewriteHostList(it, tls, fmt.Sprintf("spec.tls[%d]", i), "hosts", hosts)
	}
}

// rewriteHostList also fills in an empty list, which would match every host.
func rewriteHostList(it *item, parent fields, path, key string, hosts *hostMap) {
	list := object.List(parent, key)
	if len(list) == 0 {
		parent[key] = []any{hosts.of("")}
		it.changed(path+"."+key, "set to %q", hosts.of(""))
	}
	for i, entry := range list {
		written, _ := entry.(string)
		list[i] = hosts.of(written)
		if list[i] != written {
			it.changed(fmt.Sprintf("%s.%s[%d]", path, key, i), "%q becomes %q", written, list[i])
		}
	}
}

func rewriteListeners(it *item, hosts *hostMap) {
	for i, listener := range object.Maps(it.spec(), "listeners") {
		path := fmt.Sprintf("spec.listeners[%d]", i)
		written := object.String(listener, "hostname")
		switch {
		case strings.HasPrefix(written, "*"):
			it.remove(listener, path, "hostname", "it would not match the routes' new hosts")
		case written != "":
			it.replace(listener, path, "hostname", hosts.of(written))
		}
	}
}

// fallBackTo sends to a backend the paths that an Ingress's rule does not cover.
func fallBackTo(rule, backend fields) {
	http := ensureMap(rule, "http")
	for _, path := range object.Maps(http, "paths") {
		if strings.TrimPrefix(object.String(path, "path"), "/") == "" && path["pathType"] != "Exact" {
			return
		}
	}
	http["paths"] = append(object.List(http, "paths"), fields{"path": "/", "pathType": "Prefix", "backend": backend})
}
