package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
)

// hostAnnotations claim host names behind the back of an object's spec.
var hostAnnotations = []string{
	"external-dns.alpha.kubernetes.io/hostname",
	"external-dns.alpha.kubernetes.io/internal-hostname",
	"external-dns.kubernetes.io/hostname",
	"external-dns.kubernetes.io/internal-hostname",
	"nginx.ingress.kubernetes.io/server-alias",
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
			labels[i] = Name(label, label)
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

func (h *hostMap) of(written string) string {
	written = strings.ToLower(written)
	if written == h.own || strings.HasSuffix(written, "."+h.own) {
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
	return strings.TrimSuffix(Name(label+"-"+hint, h.own, written)+"."+domain, ".")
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
		for _, key := range hostAnnotations {
			p.remove(it, mapAt(it.metadata(), "annotations"), "metadata.annotations", key, "the blueprint chooses the hosts")
		}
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
	// With no rules, a default backend would answer for every host in the cluster.
	if backend := mapAt(spec, "defaultBackend"); backend != nil && len(listAt(spec, "rules")) == 0 {
		spec["rules"] = []any{fields{"http": everyPathTo(backend)}}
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

func everyPathTo(backend fields) fields {
	return fields{"paths": []any{fields{"path": "/", "pathType": "Prefix", "backend": backend}}}
}
