package plan

import (
	"postern.dev/postern/internal/fault"
)

// exposeIngress is the name of the Ingress that Options.Expose generates.
const exposeIngress = "postern"

func (p *planner) expose() {
	if p.Expose == nil {
		return
	}
	for _, it := range p.items {
		if spec := it.spec(); it.is("", "Service") && spec["type"] == "LoadBalancer" {
			p.replace(it, spec, "spec", "type", "ClusterIP")
			for _, key := range []string{"allocateLoadBalancerNodePorts", "externalTrafficPolicy", "loadBalancerClass", "loadBalancerSourceRanges"} {
				p.remove(it, spec, "spec", key, "a ClusterIP Service cannot have it")
			}
		}
	}
	service := find(p.items, "", "Service", p.Expose.Service)
	switch taken := find(p.items, networkingGroup, "Ingress", exposeIngress); {
	case p.Host == "":
		p.problems = append(p.problems, fault.Invalid.Errorf("expose: a generated Ingress needs a host"))
	case service == nil:
		p.problems = append(p.problems, fault.Invalid.Errorf("expose: there is no Service named %q", p.Expose.Service))
	case taken != nil:
		p.refuse(taken, "", "the blueprint generates an Ingress of that name")
	default:
		p.generateIngress(service)
	}
}

func (p *planner) generateIngress(service *item) {
	var port int64
	for _, entry := range mapsAt(service.spec(), "ports") {
		if number, _ := entry["port"].(int64); port == 0 && (p.Expose.Port == 0 || number == int64(p.Expose.Port)) {
			port = number
		}
	}
	if port == 0 {
		p.invalid(service, "spec.ports", "lacks the port that the blueprint exposes")
		return
	}
	rule := fields{"host": p.Host}
	fallBackTo(rule, fields{"service": fields{"name": service.name, "port": fields{"number": port}}})
	spec := fields{"rules": []any{rule}}
	if p.Expose.IngressClass != "" {
		spec["ingressClassName"] = p.Expose.IngressClass
	}
	if p.Expose.TLSSecret != "" {
		spec["tls"] = []any{fields{"hosts": []any{p.Host}, "secretName": p.Expose.TLSSecret}}
	}
	metadata := fields{"name": exposeIngress}
	addTexts(metadata, "annotations", p.expandTexts("expose.annotations", p.Expose.Annotations))
	ingress := &item{trusted: true, namespaced: true, Object: Object{
		Content: fields{"apiVersion": networkingGroup + "/v1", "kind": "Ingress", "metadata": metadata, "spec": spec},
		Origin:  Origin{File: "expose"},
	}}
	if p.identify(ingress) {
		p.items = append(p.items, ingress)
		p.changed(ingress, "", "added: it exposes %s at %s", service.id, p.Host)
	}
}
