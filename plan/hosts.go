package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
)

// claimsHosts reports whether an annotation claims host names behind the back
// of an object's spec: ExternalDNS's, or an ingress controller's aliases.
func claimsHosts(annotation string) bool {
	owner, name, _ := strings.Cut(annotation, "/")
	if strings.HasPrefix(owner, "external-dns.") {
		return name == "hostname" || name == "internal-hostname"
	}
	return slices.Contains([]string{"host-aliases", "hostname-extension", "server-alias", "server-alias-regex"}, name)
}

func (p *planner) expandHost() {
	if p.Host == "" {
		return
	}
	host, err := p.expander.text(p.Host)
	if err != nil {
		p.problems = append(p.problems, fault.Invalid.Errorf("host: %w", err))
		return
	}
	labels := strings.Split(strings.ToLower(host), ".")
	for i, label := range labels {
		if label != "" && len(validation.IsDNS1123Label(label)) > 0 {
			labels[i] = naming.UniqueSlug(label, label)
		}
	}
	if p.Host = strings.Join(labels, "."); len(validation.IsDNS1123Subdomain(p.Host)) > 0 {
		p.problems = append(p.problems, fault.Invalid.Errorf("host: %q is not a valid host name", host))
	}
}

// hostMap gives the first host that it meets the environment's own. Each other
// gets a sibling of that, which the same wildcard certificate covers.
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

func (p *planner) rewriteHosts() {
	if p.Host == "" {
		return
	}
	hosts := &hostMap{own: p.Host, generated: p.Expose != nil}
	if hosts.generated || slices.ContainsFunc(p.items, p.namesOwnHost) {
		hosts.first = &p.Host
	}
	for _, it := range p.items {
		p.dropHostClaims(it, hosts)
		switch {
		case it.is(networkingGroup, "Ingress"):
			p.rewriteIngress(it, hosts)
		case it.is(gatewayGroup, "HTTPRoute", "GRPCRoute", "TLSRoute"):
			p.rewriteHostList(it, ensureMap(it.Content, "spec"), "spec", "hostnames", hosts)
		}
	}
	// Listeners come last, so that the environment's own host goes to a route.
	for _, it := range p.items {
		if it.is(gatewayGroup, "Gateway") {
			p.rewriteListeners(it, hosts)
		}
	}
}

// dropHostClaims keeps only the annotations whose every host is the environment's own.
func (p *planner) dropHostClaims(it *item, hosts *hostMap) {
	annotations := mapAt(it.metadata(), "annotations")
	foreign := func(host string) bool { return !hosts.owns(host) }
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if claimsHosts(key) && (strings.HasSuffix(key, "-regex") || slices.ContainsFunc(commaList(it.annotation(key)), foreign)) {
			p.remove(it, annotations, "metadata.annotations", key, "the blueprint chooses the hosts")
		}
	}
}

func (p *planner) namesOwnHost(it *item) bool {
	for _, rule := range mapsAt(it.spec(), "rules") {
		if rule["host"] == p.Host {
			return true
		}
	}
	return slices.Contains(listAt(it.spec(), "hostnames"), any(p.Host))
}

func (p *planner) rewriteIngress(it *item, hosts *hostMap) {
	spec := it.spec()
	// A default backend would answer for every host that the cluster has no rule for.
	if backend := mapAt(spec, "defaultBackend"); backend != nil {
		if len(listAt(spec, "rules")) == 0 {
			spec["rules"] = []any{fields{}}
		}
		for _, rule := range mapsAt(spec, "rules") {
			fallBackTo(rule, runtime.DeepCopyJSON(backend))
		}
		p.remove(it, spec, "spec", "defaultBackend", "it is now a rule for this environment's host")
	}
	for i, rule := range mapsAt(spec, "rules") {
		p.replace(it, rule, fmt.Sprintf("spec.rules[%d]", i), "host", hosts.of(textAt(rule, "host")))
	}
	for i, tls := range mapsAt(spec, "tls") {
		p.rewriteHostList(it, tls, fmt.Sprintf("spec.tls[%d]", i), "hosts", hosts)
	}
}

// rewriteHostList also fills in an empty list, which would match every host.
func (p *planner) rewriteHostList(it *item, parent fields, path, key string, hosts *hostMap) {
	list := listAt(parent, key)
	if len(list) == 0 {
		parent[key] = []any{hosts.of("")}
		p.changed(it, path+"."+key, "set to %q", hosts.of(""))
	}
	for i, entry := range list {
		written, _ := entry.(string)
		if list[i] = hosts.of(written); list[i] != written {
			p.changed(it, fmt.Sprintf("%s.%s[%d]", path, key, i), "%q becomes %q", written, list[i])
		}
	}
}

func (p *planner) rewriteListeners(it *item, hosts *hostMap) {
	for i, listener := range mapsAt(it.spec(), "listeners") {
		path := fmt.Sprintf("spec.listeners[%d]", i)
		switch written := textAt(listener, "hostname"); {
		case strings.HasPrefix(written, "*"):
			p.remove(it, listener, path, "hostname", "it would not match the routes' new hosts")
		case written != "":
			p.replace(it, listener, path, "hostname", hosts.of(written))
		}
	}
}

// fallBackTo sends to a backend the paths that an Ingress's rule does not cover.
func fallBackTo(rule, backend fields) {
	http := ensureMap(rule, "http")
	for _, path := range mapsAt(http, "paths") {
		if strings.TrimPrefix(textAt(path, "path"), "/") == "" && path["pathType"] != "Exact" {
			return
		}
	}
	http["paths"] = append(listAt(http, "paths"), fields{"path": "/", "pathType": "Prefix", "backend": backend})
}
