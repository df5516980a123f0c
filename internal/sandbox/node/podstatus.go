package node

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const evictionMessage = "The node was low on resource: memory."

// podStatus returns the status that a kubelet would report for a scheduled pod, and its warnings.
func podStatus(pod *corev1.Pod, s script, absent absences, now metav1.Time) (corev1.PodStatus, []warning) {
	p := performance{pod: pod, script: s, absent: absent, status: *pod.Status.DeepCopy(), now: now}
	if p.status.StartTime == nil {
		p.status.StartTime = &now
	}
	if s.asks(pod, Evict) {
		stop(&p.status, now)
		p.status.Reason, p.status.Message = "Evicted", evictionMessage
		setCondition(&p.status, corev1.DisruptionTarget, true, "TerminationByKubelet", evictionMessage, now)
		return p.status, []warning{{reason: "Evicted", message: evictionMessage}}
	}
	if absent.volume != "" {
		p.held = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
		p.warnings = append(p.warnings, warning{reason: "FailedMount", message: absent.volume})
	}
	initialised := p.playInitContainers()
	p.playContainers()
	p.status.Phase = phase(p.status, initialised)

	ready := p.status.Phase == corev1.PodRunning &&
		!slices.ContainsFunc(p.status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
	setCondition(&p.status, corev1.PodInitialized, initialised, unless(initialised, "ContainersNotInitialized"), "", now)
	setCondition(&p.status, corev1.ContainersReady, ready, unless(ready, "ContainersNotReady"), "", now)
	setCondition(&p.status, corev1.PodReady, ready, unless(ready, "ContainersNotReady"), "", now)
	return p.status, p.warnings
}

// performance is one pod's status in the making.
type performance struct {
	pod      *corev1.Pod
	script   script
	absent   absences
	now      metav1.Time
	held     *corev1.ContainerStateWaiting // what keeps all further containers from starting
	status   corev1.PodStatus
	warnings []warning
}

func (p *performance) playInitContainers() (initialised bool) {
	p.status.InitContainerStatuses, initialised = nil, true
	for _, spec := range p.pod.Spec.InitContainers {
		c := container{Container: spec, behaviour: p.script.ofInitContainer(spec), finishes: true, restart: corev1.RestartPolicyOnFailure}
		sidecar := spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
		if sidecar {
			c.finishes, c.restart = false, corev1.RestartPolicyAlways
		} else if p.pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
			c.restart = corev1.RestartPolicyNever
		}
		status := p.play(c, p.pod.Status.InitContainerStatuses)
		status.Ready = succeeded(status) || sidecar && status.Ready
		p.status.InitContainerStatuses = append(p.status.InitContainerStatuses, status)
		if !status.Ready {
			p.held, initialised = &corev1.ContainerStateWaiting{Reason: "PodInitializing"}, false
		}
	}
	return initialised
}

func (p *performance) playContainers() {
	owner := metav1.GetControllerOf(p.pod)
	p.status.ContainerStatuses = nil
	for _, spec := range p.pod.Spec.Containers {
		c := container{
			Container: spec, behaviour: p.script.ofContainer(spec),
			finishes: owner != nil && owner.Kind == "Job", restart: p.pod.Spec.RestartPolicy,
		}
		p.status.ContainerStatuses = append(p.status.ContainerStatuses, p.play(c, p.pod.Status.ContainerStatuses))
	}
}

func (p *performance) play(c container, previous []corev1.ContainerStatus) corev1.ContainerStatus {
	c.since, c.held = *p.status.StartTime, p.held
	if message := p.absent.variables[c.Name]; message != "" && c.held == nil {
		c.held = &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: message}
	}
	if i := slices.IndexFunc(previous, func(s corev1.ContainerStatus) bool { return s.Name == c.Name }); i >= 0 {
		c.previous = previous[i]
	}
	status, warnings := c.status()
	p.warnings = append(p.warnings, warnings...)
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
		i, status.Conditions = len(status.Conditions), append(status.Conditions, corev1.PodCondition{Type: kind})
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
