package ready

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

const (
	revisionAnnotation    = "deployment.kubernetes.io/revision"
	daemonGenerationLabel = "pod-template-generation"
)

func typed[T any](object *unstructured.Unstructured, judge func(*T) Verdict) Verdict {
	var value T
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(withoutBulk(object.Object), &value); err != nil {
		return Failure(fmt.Sprintf("unreadable: %v", err))
	}
	return judge(&value)
}

// withoutBulk leaves out the managed fields and the pod template, which are most of a workload and tell nothing of its readiness.
func withoutBulk(object map[string]any) map[string]any {
	lean := maps.Clone(object)
	for parent, key := range map[string]string{"metadata": "managedFields", "spec": "template"} {
		if fields, ok := object[parent].(map[string]any); ok {
			fields = maps.Clone(fields)
			delete(fields, key)
			lean[parent] = fields
		}
	}
	return lean
}

func progress(done, want int32, what string) string {
	return fmt.Sprintf("%d of %d %s", done, want, what)
}

func (j Judge) deployment(d *appsv1.Deployment) Verdict {
	if d.Status.ObservedGeneration == 0 {
		return Waiting(unobserved)
	}
	want, status := ptr.Deref(d.Spec.Replicas, 1), d.Status
	conditions := map[appsv1.DeploymentConditionType]appsv1.DeploymentCondition{}
	for _, c := range status.Conditions {
		conditions[c.Type] = c
	}
	rollout, hasDeadline := conditions[appsv1.DeploymentProgressing]
	complete := conditions[appsv1.DeploymentAvailable].Status == corev1.ConditionTrue &&
		(!hasDeadline || d.Spec.Paused || rollout.Reason == "NewReplicaSetAvailable")
	if complete && status.Replicas == want && min(status.UpdatedReplicas, status.ReadyReplicas, status.AvailableReplicas) >= want {
		return Done()
	}

	// Old pods do not count, however ready they are.
	upToDate := max(0, status.AvailableReplicas-(status.Replicas-status.UpdatedReplicas))
	var pods []*corev1.Pod
	if newest := j.newestReplicaSet(d); newest != nil {
		upToDate, pods = newest.Status.AvailableReplicas, j.podsOf(newest)
	}
	verdict, _ := j.worstPod(pods)
	refusal := conditions[appsv1.DeploymentReplicaFailure]
	switch {
	case verdict.State == Failed:
	case refusal.Status == corev1.ConditionTrue:
		verdict = j.tolerateSince(refusal.LastTransitionTime.Time, j.Grace.refusal(), refusal.Reason, refusal.Message)
	case d.Spec.Paused && verdict.Reason == "":
		verdict.Reason = "the rollout is paused"
	case upToDate >= want && status.Replicas > want:
		verdict.Reason = "waiting for old pods to go"
	case upToDate >= want && verdict.Reason == "":
		verdict.Reason = "its controller has not yet called the rollout complete"
	}
	if rollout.Reason == "ProgressDeadlineExceeded" && (verdict.State == Failed || !j.excusesDeadline(d, pods)) {
		verdict = Failure(explain(rollout.Reason, verdict.Reason))
	}
	return verdict.within(progress(min(upToDate, want), want, "ready"))
}

// excusesDeadline reports whether a Deployment's progress deadline went on trouble that has a grace period of its own.
// Once that trouble is over, the pod gets the whole deadline in which to become ready.
func (j Judge) excusesDeadline(d *appsv1.Deployment, pods []*corev1.Pod) bool {
	refused := func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue
	}
	afterEveryGrace := j
	afterEveryGrace.Now = j.Now.AddDate(1, 0, 0)
	if verdict, _ := afterEveryGrace.worstPod(pods); verdict.State == Failed || slices.ContainsFunc(d.Status.Conditions, refused) {
		return true
	}

	deadline := time.Duration(ptr.Deref(d.Spec.ProgressDeadlineSeconds, 0)) * time.Second
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		last := LastProgress(pod)
		for _, status := range containers(pod) {
			if running := status.State.Running; running != nil && status.RestartCount == 0 {
				last = latest(last, running.StartedAt.Time)
			}
		}
		return j.Now.Sub(last) < deadline
	})
}

func (j Judge) newestReplicaSet(d metav1.Object) *appsv1.ReplicaSet {
	for _, set := range j.Evidence.ReplicaSets {
		if metav1.IsControlledBy(set, d) && set.Annotations[revisionAnnotation] == d.GetAnnotations()[revisionAnnotation] {
			return set
		}
	}
	return nil
}

func (j Judge) statefulSet(s *appsv1.StatefulSet) Verdict {
	if s.Status.ObservedGeneration == 0 {
		return Waiting(unobserved)
	}
	want, status, strategy := ptr.Deref(s.Spec.Replicas, 1), s.Status, s.Spec.UpdateStrategy
	mustUpdate := want
	switch {
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		mustUpdate = 0
	case strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil:
		mustUpdate = max(0, want-*strategy.RollingUpdate.Partition)
	}
	if status.Replicas == want && status.ReadyReplicas >= want && status.UpdatedReplicas >= mustUpdate {
		return Done()
	}
	pods := j.podsOf(s)
	missing := len(pods) < int(want)
	// An old pod that is not ready holds up the rollout, so it is a cause if no new one is.
	verdict, explained := j.worstPod(withLabel(pods, appsv1.ControllerRevisionHashLabelKey, status.UpdateRevision))
	old, stuck := j.worstPod(pods)
	if !explained && stuck {
		verdict = old.within("a pod of an earlier revision holds up the rollout")
	} else if !explained && missing {
		verdict = j.refused(s)
	}
	if status.ReadyReplicas >= want {
		return verdict.within(progress(status.UpdatedReplicas, mustUpdate, "updated"))
	}
	return verdict.within(progress(status.ReadyReplicas, want, "ready"))
}

func (j Judge) daemonSet(d *appsv1.DaemonSet) Verdict {
	if d.Status.ObservedGeneration == 0 {
		return Waiting(unobserved)
	}
	status, want := d.Status, d.Status.DesiredNumberScheduled
	done := min(status.CurrentNumberScheduled, status.UpdatedNumberScheduled, status.NumberAvailable, status.NumberReady)
	if done >= want {
		return Done()
	}
	pods := withLabel(j.podsOf(d), daemonGenerationLabel, d.Annotations[appsv1.DeprecatedTemplateGeneration])
	return j.cause(d, pods, want).within(progress(done, want, "ready"))
}

// replicaSet also judges a ReplicationController, whose counts have the same names.
func (j Judge) replicaSet(object *unstructured.Unstructured) Verdict {
	count := func(path ...string) int32 {
		n, _, _ := unstructured.NestedInt64(object.Object, path...)
		return int32(n)
	}
	want, available := count("spec", "replicas"), count("status", "availableReplicas")
	refusal := named(conditionsOf(object), "ReplicaFailure")
	switch {
	case count("status", "observedGeneration") == 0:
		return Waiting(unobserved)
	case available >= want && count("status", "replicas") == want:
		return Done()
	case refusal.isTrue():
		return j.tolerateSince(refusal.since, j.Grace.refusal(), progress(available, want, "ready"), refusal.reason, refusal.message)
	}
	return j.cause(object, j.podsOf(object), want).within(progress(available, want, "ready"))
}

func (j Judge) job(job *batchv1.Job) Verdict {
	pods := j.podsOf(job)
	lastFailure := lastFailure(pods)
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete:
			return Done()
		case c.Type == batchv1.JobFailed, c.Type == batchv1.JobFailureTarget:
			return Failure(explain(c.Reason, cmp.Or(lastFailure, c.Message)))
		}
	}
	summary := progress(job.Status.Succeeded, ptr.Deref(job.Spec.Completions, 1), "completed")
	if ptr.Deref(job.Spec.Suspend, false) {
		return Verdict{State: Ready, Reason: summary + ": the Job is suspended"}
	}
	verdict, explained := j.worstPod(pods)
	switch {
	case !explained && lastFailure != "":
		verdict.Reason = explain("retrying", lastFailure)
	case len(pods) == 0 && job.Status.Active == 0:
		verdict = j.refused(job)
	}
	return verdict.within(summary)
}

func (j Judge) cause(owner metav1.Object, pods []*corev1.Pod, want int32) Verdict {
	verdict, explained := j.worstPod(pods)
	if !explained && len(pods) < int(want) {
		return j.refused(owner)
	}
	return verdict
}

// refused finds why a controller makes no pod. Most say so only in an Event.
func (j Judge) refused(owner metav1.Object) Verdict {
	if event := j.lastWarning(owner); event != nil && event.Reason == "FailedCreate" {
		return j.tolerateSince(j.firstOfItsReason(owner, event), j.Grace.refusal(), event.Reason, event.Message)
	}
	return Waiting("")
}

func (j Judge) podsOf(owner metav1.Object) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(j.Evidence.Pods), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !metav1.IsControlledBy(pod, owner)
	})
}

func withLabel(pods []*corev1.Pod, key, value string) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Labels[key] != value })
}
