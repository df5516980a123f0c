package plan

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
)

// Protect puts the operator's TLS and login on every Ingress and route, in place of what their authors wrote.
type Protect struct {
	TLSSecret       string            `json:"tlsSecret,omitempty" doc:"the Secret whose certificate covers every host of an Ingress"`
	IngressClass    string            `json:"ingressClass,omitempty" doc:"every Ingress's class; unless set, the cluster's default"`
	Annotations     map[string]string `json:"annotations,omitempty" doc:"annotations for every Ingress and route, such as those that ask for a login"`
	KeepAnnotations []string          `json:"keepAnnotations,omitempty" doc:"more annotations that a pull request may put on them; a name may hold * and ?"`
	ParentRefs      []map[string]any  `json:"parentRefs,omitempty" doc:"every route's parents: a Gateway's HTTPS listener; unless set, routes are dropped"`
	Filters         []map[string]any  `json:"filters,omitempty" doc:"filters that come first in every rule of a route, such as one that asks for a login"`
}

// harmlessAnnotations cannot turn off TLS or a login. Controllers have too many that can for those to be listed instead.
var harmlessAnnotations = []string{
	"postern.dev/*", "helm.sh/*", "meta.helm.sh/*", "argocd.argoproj.io/*",
	"*/rewrite-target", "*/use-regex", "*/app-root", "*/backend-protocol", "*/proxy-body-size", "*/proxy-buffer*", "*/proxy-*-timeout",
	"*/affinity", "*/session-cookie-*", "*/healthcheck-*",
}

// protection is Protect, completed by what Expose gives its own Ingress. It is nil if neither asks for anything.
func (o Options) protection() *Protect {
	expose := cmp.Or(o.Expose, &Expose{})
	if o.Protect == nil && expose.TLSSecret == "" && len(expose.Annotations) == 0 {
		return nil
	}
	merged := *cmp.Or(o.Protect, &Protect{})
	merged.TLSSecret = cmp.Or(merged.TLSSecret, expose.TLSSecret)
	merged.IngressClass = cmp.Or(merged.IngressClass, expose.IngressClass)
	if len(merged.Annotations) == 0 {
		merged.Annotations = expose.Annotations
	}
	return &merged
}

// whyUnprotected says why an item must not be deployed, if it is a route that would have a host with no TLS or login.
func (p *Protect) whyUnprotected(it *item) string {
	switch {
	case p == nil:
	case it.is(gatewayGroup, "TLSRoute", "TCPRoute", "UDPRoute"):
		return "it cannot carry the blueprint's TLS and login"
	case it.is(gatewayGroup, "HTTPRoute", "GRPCRoute") && len(p.ParentRefs) == 0:
		return "it would lack the blueprint's TLS and login; set url.protect.parentRefs"
	}
	return ""
}

// protect carries out [Protect]. The hosts have been rewritten.
func protect(items []*item, options Protect, variables *expander, report *report) {
	annotations := expandValues("protect.annotations", options.Annotations, variables, report)
	for _, it := range items {
		dropLoadBalancer(it)
		switch {
		case it.is(networkingGroup, "Ingress"):
			protectIngress(it, options)
		case it.is(gatewayGroup, "HTTPRoute", "GRPCRoute"):
			protectRoute(it, options, variables)
		default:
			continue
		}
		dropUnknownAnnotations(it, slices.Concat(harmlessAnnotations, options.KeepAnnotations, slices.Collect(maps.Keys(annotations))))
		addTexts(it.metadata(), "annotations", annotations)
	}
}

func dropUnknownAnnotations(it *item, kept []string) {
	written := object.Map(it.metadata(), "annotations")
	for _, key := range sortedKeys(written) {
		matches := func(pattern string) bool {
			matched, _ := path.Match(pattern, key) // a malformed pattern keeps nothing
			return matched
		}
		if !it.trusted && !slices.ContainsFunc(kept, matches) {
			delete(written, key)
			it.lost("metadata.annotations"+keySegment(key), "removed: it could undo the TLS or login; url.protect.keepAnnotations can allow it")
		}
	}
}

func protectIngress(it *item, options Protect) {
	spec := ensureMap(it.Content, "spec")
	if options.IngressClass == "" {
		it.remove(spec, "spec", "ingressClassName", "another controller would not ask for the login")
	} else {
		it.replace(spec, "spec", "ingressClassName", options.IngressClass)
	}
	if options.TLSSecret == "" {
		return
	}
	var hosts []any
	for _, host := range object.Hosts(it.Content) {
		hosts = append(hosts, host)
	}
	spec["tls"] = []any{fields{"hosts": hosts, "secretName": options.TLSSecret}}
	if !it.trusted {
		it.changed("spec.tls", "set to the blueprint's")
	}
}

func protectRoute(it *item, options Protect, variables *expander) {
	// Each call gives a copy, since later steps edit the route.
	expand := func(option string, templates []map[string]any) (entries []any) {
		for _, template := range templates {
			entry, problem := variables.object(template)
			if problem != nil {
				it.report.add(fault.Invalid.Errorf("protect.%s: %w", option, problem))
			}
			entries = append(entries, entry)
		}
		return entries
	}

	spec := ensureMap(it.Content, "spec")
	spec["parentRefs"] = expand("parentRefs", options.ParentRefs)
	it.changed("spec.parentRefs", "set to the blueprint's")
	it.remove(spec, "spec", "useDefaultGateways", "the blueprint chooses the Gateway")
	if len(options.Filters) == 0 {
		return
	}
	for _, rule := range object.Maps(spec, "rules") {
		rule["filters"] = append(expand("filters", options.Filters), object.List(rule, "filters")...)
	}
	it.changed("spec.rules", "the blueprint's filters come first")
}
