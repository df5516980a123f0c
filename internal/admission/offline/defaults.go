package offline

import (
	"encoding/base64"
	"maps"

	"postern.dev/postern/internal/kube/object"
)

type fields = map[string]any

// ApplyDefaults sets the common API defaults, in place. What it does not understand it leaves for the apiserver to refuse.
func ApplyDefaults(target fields) {
	kind := object.GroupVersionKind(target).GroupKind()
	if _, isWorkload := object.PodOwner(kind); isWorkload {
		defaultPodSpec(object.Map(object.Map(target, object.PodTemplatePath(kind)...), "spec"))
	}

	spec := object.Map(target, "spec")
	switch kind.String() {
	case "Pod":
		defaultPod(spec)
	case "PodTemplate":
		defaultPodSpec(object.Map(target, "template", "spec"))
	case "ReplicationController", "ReplicaSet.apps":
		setDefaults(spec, fields{"replicas": int64(1)})
	case "Deployment.apps":
		setDefaults(spec, fields{"replicas": int64(1), "revisionHistoryLimit": int64(10), "progressDeadlineSeconds": int64(600)})
		defaultRollout(object.EnsureMap(spec, "strategy"), fields{"maxUnavailable": "25%", "maxSurge": "25%"})
	case "DaemonSet.apps":
		setDefaults(spec, fields{"revisionHistoryLimit": int64(10)})
		defaultRollout(object.EnsureMap(spec, "updateStrategy"), fields{"maxUnavailable": int64(1), "maxSurge": int64(0)})
	case "StatefulSet.apps":
		setDefaults(spec, fields{"replicas": int64(1), "revisionHistoryLimit": int64(10), "podManagementPolicy": "OrderedReady"})
		setDefaults(object.EnsureMap(spec, "persistentVolumeClaimRetentionPolicy"), fields{"whenDeleted": "Retain", "whenScaled": "Retain"})
		if object.Map(spec, "updateStrategy")["type"] == nil {
			defaultRollout(object.EnsureMap(spec, "updateStrategy"), fields{"partition": int64(0)})
		}
	case "Job.batch":
		if spec["parallelism"] == nil {
			setDefaults(spec, fields{"completions": int64(1)})
		}
		if spec["backoffLimitPerIndex"] == nil {
			setDefaults(spec, fields{"backoffLimit": int64(6)})
		}
		setDefaults(spec, fields{"parallelism": int64(1), "completionMode": "NonIndexed", "suspend": false})
	case "CronJob.batch":
		setDefaults(spec, fields{"concurrencyPolicy": "Allow", "suspend": false})
		setDefaults(spec, fields{"successfulJobsHistoryLimit": int64(3), "failedJobsHistoryLimit": int64(1)})
	case "Service":
		defaultService(spec)
	case "Secret":
		defaultSecret(target)
	case "PersistentVolumeClaim":
		setDefaults(spec, fields{"volumeMode": "Filesystem"})
	case "Namespace":
		if metadata := object.Map(target, "metadata"); metadata["name"] != nil {
			setDefaults(object.EnsureMap(metadata, "labels"), fields{"kubernetes.io/metadata.name": metadata["name"]})
		}
	case "HorizontalPodAutoscaler.autoscaling":
		setDefaults(spec, fields{"minReplicas": int64(1)})
	case "NetworkPolicy.networking.k8s.io":
		defaultNetworkPolicy(spec)
	case "RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io":
		defaultBinding(target)
	}
}

func defaultRollout(strategy, rollingUpdate fields) {
	setDefaults(strategy, fields{"type": "RollingUpdate"})
	if strategy["type"] == "RollingUpdate" {
		setDefaults(object.EnsureMap(strategy, "rollingUpdate"), rollingUpdate)
	}
}

func defaultService(spec fields) {
	setDefaults(spec, fields{"type": "ClusterIP", "sessionAffinity": "None"})
	for _, port := range object.Maps(spec, "ports") {
		setDefaults(port, fields{"protocol": "TCP", "targetPort": port["port"]})
	}
	switch spec["type"] {
	case "LoadBalancer":
		setDefaults(spec, fields{"allocateLoadBalancerNodePorts": true})
		fallthrough
	case "NodePort":
		setDefaults(spec, fields{"externalTrafficPolicy": "Cluster"})
		fallthrough
	case "ClusterIP":
		setDefaults(spec, fields{"internalTrafficPolicy": "Cluster"})
	}
}

// defaultSecret folds stringData into data, which is all that a webhook sees.
func defaultSecret(secret fields) {
	setDefaults(secret, fields{"type": "Opaque"})
	encoded := fields{}
	for key, value := range object.Map(secret, "stringData") {
		text, ok := value.(string)
		if !ok {
			return
		}
		encoded[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	if len(encoded) > 0 && object.EnsureMap(secret, "data") != nil {
		maps.Copy(object.Map(secret, "data"), encoded)
		delete(secret, "stringData")
	}
}

func defaultNetworkPolicy(spec fields) {
	types := []any{"Ingress"}
	if len(object.List(spec, "egress")) > 0 {
		types = append(types, "Egress")
	}
	setDefaults(spec, fields{"policyTypes": types})
	for _, direction := range []string{"ingress", "egress"} {
		for _, rule := range object.Maps(spec, direction) {
			for _, port := range object.Maps(rule, "ports") {
				setDefaults(port, fields{"protocol": "TCP"})
			}
		}
	}
}

func defaultBinding(binding fields) {
	rbac := fields{"apiGroup": "rbac.authorization.k8s.io"}
	setDefaults(object.Map(binding, "roleRef"), rbac)
	for _, subject := range object.Maps(binding, "subjects") {
		if subject["kind"] != "ServiceAccount" {
			setDefaults(subject, rbac)
		}
	}
}

// setDefaults sets the members of target that are unset. A nil target is left alone.
func setDefaults(target, defaults fields) {
	for name, value := range defaults {
		if target != nil && value != nil && (target[name] == nil || target[name] == "") {
			target[name] = value
		}
	}
}
