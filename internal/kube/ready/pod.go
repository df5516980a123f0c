package ready

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// sandboxRetry is well over the time between two of the kubelet's attempts at a pod's sandbox.
const sandboxRetry = time.Minute

// Pod judges a pod that no controller will replace.
func (j Judge) Pod(pod *corev1.Pod) Verdict {
	switch {
	case pod.Status.Phase == corev1.PodFailed:
		return Failure(whyFailed(pod))
	case pod.Status.Phase == corev1.PodSucceeded, podCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue:
		return Done()
	}
	if verdict, troubled := j.trouble(pod); troubled {
		return verdict
	}
	return Waiting(cmp.Or(string(pod.Status.Phase), string(corev1.PodPending)))
}

// worstPod explains a workload by the pod that is furthest from running. Pods
// that have ended are their controller's to replace.
func (j Judge) worstPod(pods []*corev1.Pod) (worst Verdict, explained bool) {
	worst.State = Provisioning
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodFailed || j.Pod(pod).State == Ready {
			continue
		}
		if verdict, troubled := j.trouble(pod); troubled && (!explained || worse(verdict, worst)) {
			worst, explained = verdict, true
		}
	}
	return worst, explained
}

func worse(a, b Verdict) bool { return a.State == Failed && b.State != Failed }

// trouble finds anything wrong with a pod, beyond its being slow to start.
func (j Judge) trouble(pod *corev1.Pod) (worst Verdict, troubled bool) {
	if c := podCondition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable {
		return j.tolerateSince(c.LastTransitionTime.Time, j.Grace.scheduling(), c.Reason, c.Message), true
	}
	for name, status := range containers(pod) {
		if verdict, found := j.containerTrouble(pod, status); found && (!troubled || worse(verdict, worst)) {
			worst, troubled = verdict.within(name), true
		}
	}
	if troubled {
		return worst, true
	}
	return j.eventTrouble(pod)
}

// eventTrouble finds failed mounts and probes, which show only in Events. An Event outlives its cause, so it must fit the pod's state.
func (j Judge) eventTrouble(pod *corev1.Pod) (Verdict, bool) {
	unstarted := !slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
		func(status corev1.ContainerStatus) bool { return status.State.Waiting == nil })
	noSandbox := unstarted && podCondition(pod, corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue
	switch event := j.lastWarning(pod); {
	case event == nil:
	case noSandbox && slices.Contains([]string{"FailedMount", "FailedAttachVolume", "FailedMapVolume"}, event.Reason):
		return j.tolerateSince(j.firstOfItsReason(pod, event), j.Grace.config(), event.Reason, event.Message), true
	case noSandbox && event.Reason == "FailedCreatePodSandBox":
		// Older kubelets report a sandbox only after the pull. So this counts only for as long as the failures have kept coming.
		if over := LastSeen(event).Add(sandboxRetry); over.Before(j.Now) {
			j.Now = over
		}
		return j.tolerateSince(j.firstOfItsReason(pod, event), j.Grace.scheduling(), event.Reason, event.Message), true
	case !unstarted && event.Reason == "Unhealthy":
		return Waiting(explain(event.Reason, event.Message)), true
	}
	return Verdict{}, false
}

func (j Judge) containerTrouble(pod *corev1.Pod, status corev1.ContainerStatus) (Verdict, bool) {
	// A crash loop passes through "terminated" and "running" too, and must not read as health there.
	exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	if status.State.Waiting == nil {
		if status.Ready || exit == nil || exit.ExitCode == 0 {
			return Verdict{}, false
		}
		return j.crashing(pod, j.crashingSince(pod, status, exit), describeExit(exit)), true
	}
	switch reason, message := status.State.Waiting.Reason, status.State.Waiting.Message; reason {
	case "", "ContainerCreating", "PodInitializing":
		return Verdict{}, false
	case "InvalidImageName", "ErrImageNeverPull":
		return Failure(explain(reason, cmp.Or(message, status.Image))), true
	case "ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError", "SignatureValidationFailed":
		return j.tolerateSince(j.waitingSince(pod, status.Name, "Failed to pull"), j.Grace.image(), reason, cmp.Or(message, status.Image)), true
	case "CreateContainerConfigError":
		return j.tolerateSince(j.waitingSince(pod, status.Name, message), j.Grace.config(), reason, message), true
	case "CrashLoopBackOff":
		return j.crashing(pod, j.crashingSince(pod, status, exit), reason, describeExit(exit)), true
	default: // CreateContainerError, RunContainerError, the hooks' errors, and any new one.
		return j.tolerateSince(j.waitingSince(pod, status.Name, message), j.Grace.crash(), reason, message), true
	}
}

func (j Judge) crashing(pod *corev1.Pod, began time.Time, reason ...string) Verdict {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "Job" {
		return Waiting(explain(reason...)) // The Job's backoffLimit says when to give up.
	}
	return j.tolerateSince(began, j.Grace.crash(), reason...)
}

// describeExit leaves out the message that a container wrote: it may be the tail of its log.
func describeExit(exit *corev1.ContainerStateTerminated) string {
	if exit == nil {
		return ""
	}
	text := fmt.Sprintf("exit code %d", exit.ExitCode)
	switch exit.Reason {
	case "", "Error", "Completed":
		return text
	case "StartError", "ContainerCannotRun":
		return explain(text, exit.Message)
	}
	return text + " (" + exit.Reason + ")"
}

func whyFailed(pod *corev1.Pod) string {
	if pod.Status.Reason != "" {
		return explain(pod.Status.Reason, pod.Status.Message)
	}
	for name, status := range containers(pod) {
		if exit := status.State.Terminated; exit != nil && exit.ExitCode != 0 {
			return explain(name, describeExit(exit))
		}
	}
	return cmp.Or(explain(pod.Status.Message), "the pod failed")
}

func lastFailure(pods []*corev1.Pod) string {
	var last *corev1.Pod
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodFailed && (last == nil || last.CreationTimestamp.Before(&pod.CreationTimestamp)) {
			last = pod
		}
	}
	if last == nil {
		return ""
	}
	return whyFailed(last)
}

// containers yields each container's status, init containers first, under the name that a reason gives it.
func containers(pod *corev1.Pod) iter.Seq2[string, corev1.ContainerStatus] {
	return func(yield func(string, corev1.ContainerStatus) bool) {
		for i, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			name := fmt.Sprintf("container %q", status.Name)
			if i < len(pod.Status.InitContainerStatuses) {
				name = "init " + name
			}
			if !yield(name, status) {
				return
			}
		}
	}
}

func podCondition(pod *corev1.Pod, name corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == name {
			return c
		}
	}
	return corev1.PodCondition{}
}
