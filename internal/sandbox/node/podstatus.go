package node

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	evictionMessage  = "The node was low on resource: memory."
	noNetworkMessage = "Failed to create pod sandbox: failed to setup network for sandbox"
)

// podStatus returns the status that a kubelet would report for a scheduled pod, and its warnings.
func podStatus(pod *corev1.Pod, a annotations, missing missingReferences, now metav1.Time) (corev1.PodStatus, []warning) {
	b := statusBuilder{pod: pod, annotations: a, missing: missing, status: *pod.Status.DeepCopy(), now: now}
	if b.status.StartTime == nil {
		b.status.StartTime = &now
	}
	if a.asks(pod, Evict) {
		stop(&b.status, now)
		b.status.Reason, b.status.Message = "Evicted", evictionMessage
		setCondition(&b.status, corev1.DisruptionTarget, true, "TerminationByKubelet", evictionMessage, now)
		return b.status, []warning{{reason: "Evicted", message: evictionMessage}}
	}
	if missing.volume != "" {
		b.held = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
		b.warnings = append(b.warnings, warning{reason: "FailedMount", message: missing.volume})
	}
	if missing.volume == "" && a.asks(pod, NoNetwork) {
		b.held = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
		b.warnings = append(b.warnings, warning{reason: "FailedCreatePodSandBox", message: noNetworkMessage})
	}
	hasSandbox := b.held == nil
	initialised := b.addInitContainers()
	b.addContainers()
	b.status.Phase = phase(b.status, initialised)
	ended := b.status.Phase == corev1.PodSucceeded || b.status.Phase == corev1.PodFailed
	setCondition(&b.status, corev1.PodReadyToStartContainers, hasSandbox && !ended, "", "", now)
	b.setConditions(initialised)
	return b.status, b.warnings
}

// A statusBuilder works out one pod's status, container by container.
type statusBuilder struct {
	pod         *corev1.Pod
	annotations annotations
	missing     missingReferences
	now         metav1.Time
	held        *corev1.ContainerStateWaiting // what keeps all further containers from starting
	status      corev1.PodStatus
	warnings    []warning
}

func (b *statusBuilder) addInitContainers() (initialised bool) {
	b.status.InitContainerStatuses, initialised = nil, true
	for _, spec := range b.pod.Spec.InitContainers {
		c := container{spec: spec, behaviour: b.annotations.ofInitContainer(spec), finishes: true, restart: corev1.RestartPolicyOnFailure}
		sidecar := spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
		if sidecar {
			c.finishes, c.restart = false, corev1.RestartPolicyAlways
		} else if b.pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
			c.restart = corev1.RestartPolicyNever
		}
		status := b.containerStatus(c, b.pod.Status.InitContainerStatuses)
		status.Ready = succeeded(status) || sidecar && status.Ready
		b.status.InitContainerStatuses = append(b.status.InitContainerStatuses, status)
		if !status.Ready {
			b.held, initialised = &corev1.ContainerStateWaiting{Reason: "PodInitializing"}, false
		}
	}
	return initialised
}

func (b *statusBuilder) addContainers() {
	owner := metav1.GetControllerOf(b.pod)
	b.status.ContainerStatuses = nil
	for _, spec := range b.pod.Spec.Containers {
		c := container{
			spec: spec, behaviour: b.annotations.ofContainer(spec),
			finishes: owner != nil && owner.Kind == "Job", restart: b.pod.Spec.RestartPolicy,
		}
		b.status.ContainerStatuses = append(b.status.ContainerStatuses, b.containerStatus(c, b.pod.Status.ContainerStatuses))
	}
}

func (b *statusBuilder) setConditions(initialised bool) {
	ready := b.status.Phase == corev1.PodRunning &&
		!slices.ContainsFunc(b.status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
	initialisedReason, readyReason := unless(initialised, "ContainersNotInitialized"), unless(ready, "ContainersNotReady")
	switch b.status.Phase {
	case corev1.PodSucceeded:
		initialisedReason, readyReason = "PodCompleted", "PodCompleted"
	case corev1.PodFailed:
		readyReason = "PodFailed"
	}
	setCondition(&b.status, corev1.PodInitialized, initialised, initialisedReason, "", b.now)
	setCondition(&b.status, corev1.ContainersReady, ready, readyReason, "", b.now)
	setCondition(&b.status, corev1.PodReady, ready, readyReason, "", b.now)
}

func (b *statusBuilder) containerStatus(c container, previous []corev1.ContainerStatus) corev1.ContainerStatus {
	c.since, c.held = *b.status.StartTime, b.held
	if message := b.missing.variables[c.spec.Name]; message != "" && c.held == nil {
		c.held = &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: message}
	}
	if i := slices.IndexFunc(previous, func(s corev1.ContainerStatus) bool { return s.Name == c.spec.Name }); i >= 0 {
		c.previous = previous[i]
	}
	status, warnings := c.status()
	b.warnings = append(b.warnings, warnings...)
	return status
}

func phase(status corev1.PodStatus, initialised bool) corev1.PodPhase {
	neverStarted := func(c corev1.ContainerStatus) bool { return c.State.Waiting != nil && c.RestartCount == 0 }
	alive := func(c corev1.ContainerStatus) bool { return c.State.Terminated == nil }
	switch containers := status.ContainerStatuses; {
	case slices.ContainsFunc(status.InitContainerStatuses, failed):
		return corev1.PodFailed
	case !initialised, slices.ContainsFunc(containers, neverStarted):
		return corev1.PodPending
	case slices.ContainsFunc(containers, alive):
		return corev1.PodRunning
	case slices.ContainsFunc(containers, failed):
		return corev1.PodFailed
	}
	return corev1.PodSucceeded
}

func succeeded(c corev1.ContainerStatus) bool {
	return c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
}

func failed(c corev1.ContainerStatus) bool { return c.State.Terminated != nil && !succeeded(c) }

// stop fails the pod, and kills whichever of its containers have not ended.
func stop(status *corev1.PodStatus, now metav1.Time) {
	status.Phase = corev1.PodFailed
	for i := range status.ContainerStatuses {
		if c := &status.ContainerStatuses[i]; c.State.Terminated == nil {
			c.Ready, c.Started = false, new(false)
			c.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "Error", FinishedAt: now}}
		}
	}
	setCondition(status, corev1.PodReadyToStartContainers, false, "", "", now)
	setCondition(status, corev1.ContainersReady, false, "PodFailed", "", now)
	setCondition(status, corev1.PodReady, false, "PodFailed", "", now)
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, reason, message string, now metav1.Time) {
	value := corev1.ConditionFalse
	if holds {
		value = corev1.ConditionTrue
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		i = len(status.Conditions)
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind})
	}
	condition := &status.Conditions[i]
	if condition.Status != value {
		condition.Status, condition.LastTransitionTime = value, now
	}
	condition.Reason, condition.Message = reason, message
}

func unless(holds bool, reason string) string {
	if holds {
		return ""
	}
	return reason
}
