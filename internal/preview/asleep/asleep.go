// Package asleep gives the form that each manifest takes while its environment sleeps. It reads no cluster.
//
// Start at [Manifest]. page.go has the objects that lead a visitor to the waiting page.
package asleep

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/object"
)

const (
	// marker is an annotation on each object in its sleeping or waking form, and a node label that no node has.
	marker         = "postern.dev/asleep"
	pausedReplicas = "autoscaling.keda.sh/paused-replicas"
)

type fields = map[string]any

// stops has the edit that stops each kind of workload. A HorizontalPodAutoscaler needs none: it leaves a target at zero alone.
var stops = map[string]func(manifest fields){
	"Deployment.apps":       scaleToZero,
	"ReplicaSet.apps":       scaleToZero,
	"ReplicationController": scaleToZero,
	"Rollout.argoproj.io":   scaleToZero,
	"StatefulSet.apps": func(manifest fields) {
		scaleToZero(manifest)
		if policy := object.Map(manifest, "spec", "persistentVolumeClaimRetentionPolicy"); policy != nil {
			policy["whenScaled"] = "Retain"
		}
	},
	"DaemonSet.apps": func(manifest fields) { ensure(manifest, "spec", "template", "spec", "nodeSelector")[marker] = "true" },
	"CronJob.batch":  func(manifest fields) { ensure(manifest, "spec")["suspend"] = true },
	"ScaledObject.keda.sh": func(manifest fields) {
		ensure(manifest, "metadata", "annotations")[pausedReplicas] = "0"
	},
	"ScaledJob.keda.sh": func(manifest fields) {
		ensure(manifest, "metadata", "annotations")["autoscaling.keda.sh/paused"] = "true"
	},
}

func scaleToZero(manifest fields) { ensure(manifest, "spec")["replicas"] = int64(0) }

// Stops reports whether a kind is a workload that has a sleeping form.
func Stops(kind schema.GroupKind) bool { return stops[kind.String()] != nil }

// Manifest gives the sleeping form of a workload or a route. It does not change its argument.
func Manifest(awake map[string]any) map[string]any {
	copied := (&unstructured.Unstructured{Object: awake}).DeepCopy()
	kind := copied.GroupVersionKind().GroupKind().String()
	if stop := stops[kind]; stop != nil {
		stop(copied.Object)
	}
	if divert := diversions[kind]; divert != nil {
		divert(copied.Object)
	}
	ensure(copied.Object, "metadata", "annotations")[marker] = "true"
	return copied.Object
}

// Waking gives a whole live workload its pods back, as many as a manifest asks for, and takes nothing else from that manifest.
func Waking(live *unstructured.Unstructured, awake map[string]any) map[string]any {
	copied := live.DeepCopy().Object
	for _, path := range [][]string{
		{"spec", "replicas"}, {"spec", "template", "spec", "nodeSelector", marker}, {"metadata", "annotations", pausedReplicas},
	} {
		unstructured.RemoveNestedField(copied, path...)
		if value := object.Value(awake, path...); value != nil {
			ensure(copied, path[:len(path)-1]...)[path[len(path)-1]] = value
		}
	}
	ensure(copied, "metadata", "annotations")[marker] = "waking"
	return copied
}

// Marked reports whether a live object, of which metadata is enough, was last written in its sleeping form.
func Marked(live *unstructured.Unstructured) bool { return markOf(live) == "true" }

// IsWaking reports whether a live object was last written in the form that [Waking] gives.
func IsWaking(live *unstructured.Unstructured) bool { return markOf(live) == "waking" }

func markOf(live *unstructured.Unstructured) string {
	if live == nil {
		return ""
	}
	return object.String(live.Object, "metadata", "annotations", marker)
}

// Holds reports whether a whole live object is in its sleeping form now, which someone may have undone since it was marked.
func Holds(live *unstructured.Unstructured) bool {
	return reflect.DeepEqual(live.Object, Manifest(live.Object))
}

// ensure gives the map at a path, and makes what is missing of it.
func ensure(parent fields, path ...string) fields {
	for _, key := range path {
		child := object.Map(parent, key)
		if child == nil {
			child = fields{}
			parent[key] = child
		}
		parent = child
	}
	return parent
}
