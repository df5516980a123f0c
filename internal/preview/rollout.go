package preview

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
)

// A rollout is a live StatefulSet or DaemonSet. Their controllers replace no pod under the strategy OnDelete, and a
// StatefulSet's replaces none that is not ready. So Postern deletes those pods.
type rollout struct{ *unstructured.Unstructured }

func mayStall(t apply.Type) bool {
	return slices.Contains([]string{"StatefulSet.apps", "DaemonSet.apps"}, t.GroupKind().String())
}

func (r rollout) number(path ...string) int64 {
	n, _ := object.Value(r.Object, path...).(int64)
	return n
}

func (r rollout) onDelete() bool {
	return object.String(r.Object, "spec", "updateStrategy", "type") == "OnDelete"
}

func (r rollout) observed() bool {
	return r.number("status", "observedGeneration") >= r.GetGeneration()
}

// done reports whether no old pod is left that Postern may have to delete.
func (r rollout) done() bool {
	if r.GetKind() == "DaemonSet" {
		return !r.onDelete() || r.observed() && r.number("status", "updatedNumberScheduled") >= r.number("status", "desiredNumberScheduled")
	}
	return r.observed() && r.number("status", "updatedReplicas") >= r.number("spec", "replicas")-r.partition()
}

func (r rollout) partition() int64 {
	return r.number("spec", "updateStrategy", "rollingUpdate", "partition")
}

// isHeldUpBy reports whether a pod is an old one that the controller will not replace.
func (r rollout) isHeldUpBy(pod *corev1.Pod) bool {
	if !r.observed() || !metav1.IsControlledBy(pod, r) || pod.DeletionTimestamp != nil {
		return false
	}
	if r.GetKind() == "DaemonSet" {
		return pod.Labels["pod-template-generation"] != r.GetAnnotations()[appsv1.DeprecatedTemplateGeneration]
	}
	ordinal, _ := strconv.ParseInt(pod.Name[strings.LastIndexByte(pod.Name, '-')+1:], 10, 64) // the controller names its pods so
	isReady := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	isOld := pod.Labels[appsv1.ControllerRevisionHashLabelKey] != object.String(r.Object, "status", "updateRevision")
	return isOld && (r.onDelete() || !isReady && ordinal-r.number("spec", "ordinals", "start") >= r.partition())
}

// hasOldPods reports whether an item that reads as ready still runs what an earlier push gave it.
func (it item) hasOldPods(live *unstructured.Unstructured) bool {
	return it.RollingOut && rollout{live}.onDelete() && !rollout{live}.done()
}

// finishRollouts deletes the pods that hold up the rollouts that Postern has started.
func (p *pass) finishRollouts(ctx context.Context) error {
	var unfinished []rollout
	for index, it := range p.items {
		live := p.live.applied(it)
		switch {
		case !it.RollingOut || live == nil:
		case rollout{live}.done():
			p.items[index].RollingOut = false
		case rollout{live}.observed():
			unfinished = append(unfinished, rollout{live})
		}
	}
	if len(unfinished) == 0 {
		return nil
	}

	p.confirmed = false
	pods := kubeclient.For[*corev1.Pod](p.target.client, kubeclient.Pods).In(p.record.Value.Namespace)
	all, err := pods.Collect(ctx, kubeclient.ListOptions{})
	if err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	stuck := slices.DeleteFunc(all, func(pod *corev1.Pod) bool {
		return !slices.ContainsFunc(unfinished, func(r rollout) bool { return r.isHeldUpBy(pod) })
	})
	if len(stuck) == 0 {
		return nil
	}
	return p.guarded(ctx, func() error {
		return apply.Each(stuck, func(_ int, pod *corev1.Pod) error {
			err := pods.Delete(ctx, pod.Name, kubeclient.DeleteOptions{UID: pod.UID})
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				return fmt.Errorf("delete the outdated pod %s: %w", pod.Name, err)
			}
			return nil
		})
	})
}
