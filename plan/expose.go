package plan

import (
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
)

// exposeIngress is the name of the Ingress that Options.Expose generates.
const exposeIngress = "postern"

// expose carries out [Expose], and returns the items with the generated Ingress.
func expose(items []*item, options Expose, host string, variables *expander, report *report) []*item {
	for _, it := range items {
		dropLoadBalancer(it)
	}

	service := find(items, "", "Service", options.Service)
	taken := find(items, networkingGroup, "Ingress", exposeIngress)
	switch {
	case host == "":
		report.add(fault.Invalid.Errorf("expose: a generated Ingress needs a host"))
	case service == nil:
		report.add(fault.Invalid.Errorf("expose: there is no Service named %q", options.Service))
	case taken != nil:
		taken.refuse("", "the blueprint generates an Ingress of that name")
	case exposedPort(service, options) == 0:
		service.invalid("spec.ports", "lacks the port that the blueprint exposes")
	default:
		options.Annotations = expandValues("expose.annotations", options.Annotations, variables, report)
		return append(items, ingressFor(service, options, host))
	}
	return items
}

func dropLoadBalancer(it *item) {
	if !it.is("", "Service") || it.spec()["type"] != "LoadBalancer" {
		return
	}
	it.replace(it.spec(), "spec", "type", "ClusterIP")
	for _, key := range []string{"allocateLoadBalancerNodePorts", "externalTrafficPolicy", "loadBalancerClass", "loadBalancerSourceRanges"} {
		it.remove(it.spec(), "spec", key, "a ClusterIP Service cannot have it")
	}
}

func exposedPort(service *item, options Expose) int64 {
	for _, entry := range object.Maps(service.spec(), "ports") {
		if port, _ := entry["port"].(int64); port != 0 && (options.Port == 0 || port == int64(options.Port)) {
			return port
		}
	}
	return 0
}

func ingressFor(service *item, options Expose, host string) *item {
	rule := fields{"host": host}
	fallBackTo(rule, fields{"service": fields{"name": service.name, "port": fields{"number": exposedPort(service, options)}}})
	spec := fields{"rules": []any{rule}}
	if options.IngressClass != "" {
		spec["ingressClassName"] = options.IngressClass
	}
	if options.TLSSecret != "" {
		spec["tls"] = []any{fields{"hosts": []any{host}, "secretName": options.TLSSecret}}
	}
	metadata := fields{"name": exposeIngress}
	addTexts(metadata, "annotations", options.Annotations)

	ingress := &item{trusted: true, namespaced: true, report: service.report, Object: Object{
		Content: fields{"apiVersion": networkingGroup + "/v1", "kind": "Ingress", "metadata": metadata, "spec": spec},
		Origin:  Origin{File: "expose"},
	}}
	identify(ingress)
	ingress.changed("", "added: it exposes %s at %s", service.id, host)
	return ingress
}
