// Package ready says whether a live object is ready, and if not, the true
// reason. It reads no cluster and no clock: the caller brings both.
//
// Start at [Judge.Object], which picks the rule for a kind.
package ready

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Evidence is what the namespace holds besides the judged objects. Without it,
// whatever is ready is still found ready; the rest gets a vaguer reason, and may
// read as provisioning when it has failed.
type Evidence struct {
	Pods        []*corev1.Pod
	ReplicaSets []*appsv1.ReplicaSet
	Events      []*corev1.Event
	// Children are the objects that kro made. They are the exception: an
	// instance whose children are left out is ready as soon as kro says so.
	Children []*unstructured.Unstructured
}

// A Judge holds what is the same for every object of an environment.
type Judge struct {
	Evidence Evidence
	// A grace period counts from when its trouble began, but never from before AppliedAt.
	AppliedAt, Now time.Time
	Grace          Grace
	// KroKinds are the kinds that kro definitions define. Until kro first
	// touches an instance outside the group kro.run, nothing else tells.
	KroKinds []schema.GroupKind
}

const (
	gatewayGroup = "gateway.networking.k8s.io"
	rbacGroup    = "rbac.authorization.k8s.io"
)

var (
	serviceKind = schema.GroupKind{Kind: "Service"}
	ingressKind = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
	routeKind   = schema.GroupKind{Group: gatewayGroup, Kind: "HTTPRoute"}
)

// Object judges one live object.
func (j Judge) Object(live *unstructured.Unstructured) Verdict {
	kind := live.GroupVersionKind().GroupKind()
	override := live.GetAnnotations()[ReadyWhenAnnotation]
	switch {
	case live.GetDeletionTimestamp() != nil:
		return Waiting("being deleted")
	case MetadataSuffices(kind), kind == serviceKind, kind == ingressKind:
		return Done()
	case override != "":
		return readyWhen(live, override)
	}
	if verdict, decided := commonRules(live); decided {
		return verdict
	}
	switch kind.String() {
	case "Deployment.apps":
		return typed(live, j.deployment)
	case "StatefulSet.apps":
		return typed(live, j.statefulSet)
	case "DaemonSet.apps":
		return typed(live, j.daemonSet)
	case "ReplicaSet.apps", "ReplicationController":
		return j.replicaSet(live)
	case "Job.batch":
		return typed(live, j.job)
	case "Pod":
		return typed(live, j.Pod)
	case "PersistentVolumeClaim":
		return claim(live)
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return customResourceDefinition(live)
	case "ResourceGraphDefinition.kro.run":
		return j.kroDefinition(live)
	case "Gateway." + gatewayGroup:
		return j.requireConditions(conditionsOf(live), "Programmed")
	}
	switch {
	case kind.Group == gatewayGroup && strings.HasSuffix(kind.Kind, "Route"):
		return j.route(live)
	case j.isKroInstance(live):
		return j.kroInstance(live)
	}
	return custom(live)
}

// MetadataSuffices reports whether objects of a kind are ready once they exist,
// so that they can be listed without their content.
func MetadataSuffices(kind schema.GroupKind) bool {
	return kind.Group == rbacGroup || slices.Contains([]string{
		"ConfigMap", "LimitRange", "ResourceQuota", "Secret", "ServiceAccount",
		"CronJob.batch", "HorizontalPodAutoscaler.autoscaling", "NetworkPolicy.networking.k8s.io", "PodDisruptionBudget.policy",
	}, kind.String())
}

// Lists names parts of the Evidence.
type Lists struct {
	Pods, ReplicaSets, Events bool
}

// Needs says which lists could explain why these objects are not ready.
func Needs(objects ...*unstructured.Unstructured) Lists {
	var lists Lists
	for _, live := range objects {
		switch live.GroupVersionKind().GroupKind().String() {
		case "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps", "ReplicationController", "Job.batch":
			lists.Pods, lists.Events = true, true
		case "Pod":
			lists.Events = true
		case "Deployment.apps":
			return Lists{Pods: true, ReplicaSets: true, Events: true}
		default:
			if (Judge{}).isKroInstance(live) {
				return Lists{Pods: true, ReplicaSets: true, Events: true}
			}
		}
	}
	return lists
}
