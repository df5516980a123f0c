package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/kube/ready"
)

// cannotStart are the waiting reasons that fail a run. The kubelet would retry, but a runner's Secrets should exist already.
var cannotStart = []string{
	"InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError", "CreateContainerError", "RunContainerError",
}

// pullGrace covers the kubelet's retries at 10, 30 and 70 seconds. ImagePullBackOff follows the very first failed pull.
const pullGrace = 2 * time.Minute

// state is whether a pod takes jobs: Running, or else Pending or Failed, with the reason.
type state struct {
	status Status
	reason string
}

func failure(format string, args ...any) state { return state{Failed, fmt.Sprintf(format, args...)} }

// stateOf judges a run's pod, which is nil if there is none.
func (r Runner) stateOf(pod *corev1.Pod, now time.Time) state {
	if pod == nil {
		return failure("Gone: the run has no pod")
	}
	var container corev1.ContainerState
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == containerName {
			container = status.State
		}
	}
	switch disruption := condition(pod, corev1.DisruptionTarget); {
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		return failure("%s", explain(pod.Status.Reason, pod.Status.Message))
	case pod.DeletionTimestamp != nil && disruption.Status == corev1.ConditionTrue:
		return failure("%s", explain("Evicted", disruption.Message))
	case pod.DeletionTimestamp != nil:
		return failure("Gone: the run's pod is being deleted")
	case container.Terminated != nil:
		return failure("%s: the runner exited with code %d", cmp.Or(container.Terminated.Reason, "Error"), container.Terminated.ExitCode)
	case pod.Status.Phase == corev1.PodFailed, pod.Status.Phase == corev1.PodSucceeded:
		return failure("%s: the run's pod has ended", pod.Status.Phase)
	case container.Waiting != nil && isHopeless(container.Waiting.Reason, now.Sub(ready.LastProgress(pod))):
		return failure("%s", explain(container.Waiting.Reason, container.Waiting.Message))
	case condition(pod, corev1.PodReady).Status == corev1.ConditionTrue:
		return state{status: Running}
	// A runner that was ready may only be too busy to accept a probe. Asking it will tell.
	case container.Running != nil && condition(pod, corev1.PodReady).LastTransitionTime.After(container.Running.StartedAt.Time):
		return state{status: Running}
	}
	reason, limit := pendingReason(pod, container), cmp.Or(r.StartTimeout.Duration, defaultStartTimeout)
	if now.Sub(pod.CreationTimestamp.Time) <= limit {
		return state{Pending, reason}
	}
	return failure("%s; it did not start within %s", reason, limit)
}

func isHopeless(reason string, waited time.Duration) bool {
	if reason == "ErrImagePull" || reason == "ImagePullBackOff" {
		return waited > pullGrace
	}
	return slices.Contains(cannotStart, reason)
}

// stateWhileReplacing is the state of a run whose new pod waits for the old one to go. On a dead node, that never goes.
func (r Runner) stateWhileReplacing(old *corev1.Pod, now time.Time) state {
	if limit := cmp.Or(r.StartTimeout.Duration, defaultStartTimeout); now.Sub(old.DeletionTimestamp.Time) > limit {
		return failure("Terminating: the run's previous pod has not gone within %s; look at its node and its finalizers", limit)
	}
	return state{Pending, "Pending: the run's previous pod is being deleted"}
}

// pendingReason says what a pod that is not ready waits for.
func pendingReason(pod *corev1.Pod, container corev1.ContainerState) string {
	switch scheduled := condition(pod, corev1.PodScheduled); {
	case scheduled.Status == corev1.ConditionFalse:
		return explain(scheduled.Reason, scheduled.Message)
	case container.Waiting != nil:
		return explain(container.Waiting.Reason, container.Waiting.Message)
	case container.Running != nil:
		return fmt.Sprintf("NotReady: nothing listens on port %d", portOf(pod))
	}
	return "Pending: the pod has not started"
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func explain(reason, message string) string {
	return strings.TrimSuffix(reason+": "+strings.TrimRight(message, ". "), ": ")
}
