package object

import (
	"slices"
	"strings"
)

// HelmHook is the annotation that lists the events of one of Helm's hooks.
const HelmHook = "helm.sh/hook"

// Hosts lists the hosts that an Ingress or a route answers for, each once.
func Hosts(fields map[string]any) (hosts []string) {
	add := func(value any) {
		if host, _ := value.(string); host != "" && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	switch kind := GroupVersionKind(fields); {
	case kind.Group == "networking.k8s.io" && kind.Kind == "Ingress":
		for _, rule := range Maps(fields, "spec", "rules") {
			add(rule["host"])
		}
	case kind.Group == "gateway.networking.k8s.io" && strings.HasSuffix(kind.Kind, "Route"):
		for _, host := range List(fields, "spec", "hostnames") {
			add(host)
		}
	}
	return hosts
}

// PodSpec is the spec of a Pod, or of a workload's pods.
func PodSpec(fields map[string]any) map[string]any {
	return Map(fields, append(PodTemplatePath(GroupVersionKind(fields).GroupKind()), "spec")...)
}

// Containers lists a pod spec's init containers and containers.
func Containers(pod map[string]any) (containers []map[string]any) {
	for _, list := range []string{"initContainers", "containers"} {
		for _, container := range Maps(pod, list) {
			containers = append(containers, container)
		}
	}
	return containers
}

// Configuration lists, as Kind/name, the ConfigMaps and Secrets that a pod spec's containers read.
func Configuration(pod map[string]any) (read []string) {
	add := func(kind string, parent map[string]any, path ...string) {
		if name := String(parent, path...); name != "" {
			read = append(read, kind+"/"+name)
		}
	}
	for _, volume := range Maps(pod, "volumes") {
		add("ConfigMap", volume, "configMap", "name")
		add("Secret", volume, "secret", "secretName")
		for _, source := range Maps(volume, "projected", "sources") {
			add("ConfigMap", source, "configMap", "name")
			add("Secret", source, "secret", "name")
		}
	}
	for _, container := range Containers(pod) {
		for _, source := range Maps(container, "envFrom") {
			add("ConfigMap", source, "configMapRef", "name")
			add("Secret", source, "secretRef", "name")
		}
		for _, variable := range Maps(container, "env") {
			add("ConfigMap", variable, "valueFrom", "configMapKeyRef", "name")
			add("Secret", variable, "valueFrom", "secretKeyRef", "name")
		}
	}
	return read
}
