package offline

import (
	"encoding/base64"
	"maps"
)

type fields = map[string]any

// ApplyDefaults sets the common API defaults, in place. What it does not understand it leaves for the apiserver to refuse.
func ApplyDefaults(object fields) {
	kind, spec := groupKind(object), child(object, "spec")
	if workload, ok := workloads[kind]; ok {
		defaultPodSpec(child(descend(object, workload.template...), "spec"))
	}
	switch kind {
	case "Pod":
		defaultPod(spec)
	case "PodTemplate":
		defaultPodSpec(descend(object, "template", "spec"))
	case "ReplicationController", "ReplicaSet.apps":
		fill(spec, fields{"replicas": int64(1)})
	case "Deployment.apps":
		fill(spec, fields{"replicas": int64(1), "revisionHistoryLimit": int64(10), "progressDeadlineSeconds": int64(600)})
		defaultRollout(ensure(spec, "strategy"), fields{"maxUnavailable": "25%", "maxSurge": "25%"})
	case "DaemonSet.apps":
		fill(spec, fields{"revisionHistoryLimit": int64(10)})
		defaultRollout(ensure(spec, "updateStrategy"), fields{"maxUnavailable": int64(1), "maxSurge": int64(0)})
	case "StatefulSet.apps":
		fill(spec, fields{"replicas": int64(1), "revisionHistoryLimit": int64(10), "podManagementPolicy": "OrderedReady"})
		fill(ensure(spec, "persistentVolumeClaimRetentionPolicy"), fields{"whenDeleted": "Retain", "whenScaled": "Retain"})
		if child(spec, "updateStrategy")["type"] == nil {
			defaultRollout(ensure(spec, "updateStrategy"), fields{"partition": int64(0)})
		}
	case "Job.batch":
		if spec["parallelism"] == nil {
			fill(spec, fields{"completions": int64(1)})
		}
		if spec["backoffLimitPerIndex"] == nil {
			fill(spec, fields{"backoffLimit": int64(6)})
		}
		fill(spec, fields{"parallelism": int64(1), "completionMode": "NonIndexed", "suspend": false})
	case "CronJob.batch":
		fill(spec, fields{"concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": int64(3), "failedJobsHistoryLimit": int64(1)})
	case "Service":
		defaultService(spec)
	case "Secret":
		defaultSecret(object)
	case "PersistentVolumeClaim":
		fill(spec, fields{"volumeMode": "Filesystem"})
	case "Namespace":
		if metadata := child(object, "metadata"); metadata["name"] != nil {
			fill(ensure(metadata, "labels"), fields{"kubernetes.io/metadata.name": metadata["name"]})
		}
	case "HorizontalPodAutoscaler.autoscaling":
		fill(spec, fields{"minReplicas": int64(1)})
	case "NetworkPolicy.networking.k8s.io":
		defaultNetworkPolicy(spec)
	case "RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io":
		defaultBinding(object)
	}
}

func defaultRollout(strategy, rollingUpdate fields) {
	if fill(strategy, fields{"type": "RollingUpdate"}); strategy["type"] == "RollingUpdate" {
		fill(ensure(strategy, "rollingUpdate"), rollingUpdate)
	}
}

func defaultService(spec fields) {
	fill(spec, fields{"type": "ClusterIP", "sessionAffinity": "None"})
	for _, port := range children(spec, "ports") {
		fill(port, fields{"protocol": "TCP", "targetPort": port["port"]})
	}
	switch spec["type"] {
	case "LoadBalancer":
		fill(spec, fields{"allocateLoadBalancerNodePorts": true})
		fallthrough
	case "NodePort":
		fill(spec, fields{"externalTrafficPolicy": "Cluster"})
		fallthrough
	case "ClusterIP":
		fill(spec, fields{"internalTrafficPolicy": "Cluster"})
	}
}

// defaultSecret folds stringData into data, which is all that a webhook sees.
func defaultSecret(secret fields) {
	fill(secret, fields{"type": "Opaque"})
	encoded := fields{}
	for key, value := range child(secret, "stringData") {
		text, ok := value.(string)
		if !ok {
			return
		}
		encoded[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	if len(encoded) > 0 && ensure(secret, "data") != nil {
		maps.Copy(child(secret, "data"), encoded)
		delete(secret, "stringData")
	}
}

func defaultNetworkPolicy(spec fields) {
	types := []any{"Ingress"}
	if len(children(spec, "egress")) > 0 {
		types = append(types, "Egress")
	}
	fill(spec, fields{"policyTypes": types})
	for _, rule := range append(children(spec, "ingress"), children(spec, "egress")...) {
		for _, port := range children(rule, "ports") {
			fill(port, fields{"protocol": "TCP"})
		}
	}
}

func defaultBinding(binding fields) {
	rbac := fields{"apiGroup": "rbac.authorization.k8s.io"}
	fill(child(binding, "roleRef"), rbac)
	for _, subject := range children(binding, "subjects") {
		if subject["kind"] != "ServiceAccount" {
			fill(subject, rbac)
		}
	}
}

// fill sets the members that are unset, unless the object is nil.
func fill(object, defaults fields) {
	for name, value := range defaults {
		if object != nil && value != nil && (object[name] == nil || object[name] == "") {
			object[name] = value
		}
	}
}

// ensure is child, but first creates a member that is missing.
func ensure(object fields, name string) fields {
	fill(object, fields{name: fields{}})
	return child(object, name)
}

// children are the objects in a list.
func children(object fields, name string) []fields {
	items, _ := object[name].([]any)
	var objects []fields
	for _, item := range items {
		if object, ok := item.(fields); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// child is nil unless the member is an object.
func child(object map[string]any, name string) map[string]any {
	member, _ := object[name].(map[string]any)
	return member
}
