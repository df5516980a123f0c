package ready

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// BackoffReset is how long a container must run for the kubelet to forget its earlier crashes.
const BackoffReset = 10 * time.Minute

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// UnreadySince is when an object stopped being ready, as when its pod was evicted. It is zero if nothing tells.
func (j Judge) UnreadySince(live *unstructured.Unstructured) time.Time {
	conditions := conditionsOf(live)
	if c := named(conditions, "Available", "Ready"); c.isFalse() {
		return c.since
	}
	switch live.GetKind() {
	case "StatefulSet", "DaemonSet", "ReplicaSet":
		return podsUnreadySince(j.podsOf(live))
	case "Deployment":
		// One with several replicas stays Available while it replaces a pod. A rollout that never ended was never ready.
		newest := j.newestReplicaSet(live)
		if newest != nil && named(conditions, "Progressing").reason == "NewReplicaSetAvailable" {
			return podsUnreadySince(j.podsOf(newest))
		}
	}
	return time.Time{}
}

// podsUnreadySince goes by the pod that has been unready for longest. If all are ready, their owner is waiting on the last that became so.
func podsUnreadySince(pods []*corev1.Pod) time.Time {
	var lastReady time.Time
	var unready []time.Time
	for _, pod := range pods {
		c := podCondition(pod, corev1.PodReady)
		changed := latest(c.LastTransitionTime.Time, pod.CreationTimestamp.Time)
		switch {
		case pod.Status.Phase == corev1.PodFailed: // an evicted pod stays long after it was replaced
		case c.Status == corev1.ConditionTrue:
			lastReady = latest(lastReady, changed)
		default:
			unready = append(unready, changed)
		}
	}
	if len(unready) == 0 {
		return lastReady
	}
	return slices.MinFunc(unready, time.Time.Compare)
}

// LastProgress is when a pod last took a step towards starting its containers. No trouble of the next step is older.
func LastProgress(pod *corev1.Pod) time.Time {
	last := pod.CreationTimestamp.Time
	for _, step := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized} {
		if c := podCondition(pod, step); c.Status == corev1.ConditionTrue {
			last = latest(last, c.LastTransitionTime.Time)
		}
	}
	for _, status := range pod.Status.InitContainerStatuses {
		if exit := status.State.Terminated; exit != nil && exit.ExitCode == 0 {
			last = latest(last, exit.FinishedAt.Time)
		}
	}
	return last
}

// waitingSince is when the kubelet first failed to start a container with a message that holds the text.
func (j Judge) waitingSince(pod *corev1.Pod, container, text string) time.Time {
	return latest(LastProgress(pod), j.firstWarning(pod, func(event *corev1.Event) bool {
		return event.Reason == "Failed" && isAbout(event, container) && strings.Contains(event.Message, text)
	}))
}

// crashingSince does not go by the condition Ready, which a container with no probe regains at each restart.
func (j Judge) crashingSince(pod *corev1.Pod, status corev1.ContainerStatus, exit *corev1.ContainerStateTerminated) time.Time {
	began := j.firstWarning(pod, func(event *corev1.Event) bool { return event.Reason == "BackOff" && isAbout(event, status.Name) })
	if exit != nil {
		isFirst := began.IsZero() && status.RestartCount <= 1
		ranLong := !exit.StartedAt.IsZero() && exit.FinishedAt.Sub(exit.StartedAt.Time) > BackoffReset
		if isFirst || ranLong {
			began = exit.FinishedAt.Time
		}
	}
	return latest(began, LastProgress(pod))
}

func isAbout(event *corev1.Event, container string) bool {
	return strings.HasSuffix(event.InvolvedObject.FieldPath, "{"+container+"}")
}

// firstOfItsReason is when an object's warnings with the same reason as this one began.
func (j Judge) firstOfItsReason(object metav1.Object, warning *corev1.Event) time.Time {
	return j.firstWarning(object, func(event *corev1.Event) bool { return event.Reason == warning.Reason })
}

func (j Judge) firstWarning(object metav1.Object, matches func(*corev1.Event) bool) (first time.Time) {
	for _, event := range j.Evidence.Events {
		seen := latest(event.FirstTimestamp.Time, event.EventTime.Time)
		if isWarningOf(event, object) && matches(event) && (first.IsZero() || seen.Before(first)) {
			first = seen
		}
	}
	return first
}

func (j Judge) lastWarning(object metav1.Object) (last *corev1.Event) {
	for _, event := range j.Evidence.Events {
		if isWarningOf(event, object) && (last == nil || !LastSeen(event).Before(LastSeen(last))) {
			last = event
		}
	}
	return last
}

func isWarningOf(event *corev1.Event, object metav1.Object) bool {
	return event.Type == corev1.EventTypeWarning && event.InvolvedObject.UID == object.GetUID()
}

// LastSeen is when an Event last happened. Each kind of recorder fills in another of its times.
func LastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.UTC()
	}
	return cmp.Or(event.LastTimestamp.UTC(), event.EventTime.UTC(), event.CreationTimestamp.UTC())
}
