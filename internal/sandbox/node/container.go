package node

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// crashRestarts is a Job's default backoffLimit, so that a Job whose container restarts in place fails at once.
const crashRestarts = 6

// container is one container of a pod, with all that decides its status.
type container struct {
	spec      corev1.Container
	behaviour Behaviour
	finishes  bool // whether it exits when it is healthy
	restart   corev1.RestartPolicy
	held      *corev1.ContainerStateWaiting // why it cannot start yet
	previous  corev1.ContainerStatus
	since     metav1.Time
}

// status returns the container's status, and the warnings that a kubelet would record with it.
func (c container) status() (corev1.ContainerStatus, []warning) {
	if c.previous.State.Terminated != nil {
		return c.previous, nil
	}
	status := corev1.ContainerStatus{
		Name: c.spec.Name, Image: c.spec.Image, Started: new(false),
		RestartCount: c.previous.RestartCount, LastTerminationState: c.previous.LastTerminationState,
	}
	waiting, warnings := c.waitingState()
	switch {
	case waiting != nil:
		status.State.Waiting = waiting
	case c.behaviour == Crash:
		warnings = c.exit(&status, 1, "Error")
	case c.behaviour == OutOfMemory:
		warnings = c.exit(&status, 137, "OOMKilled")
	case c.behaviour == Succeed, c.behaviour != Run && c.behaviour != Unready && c.finishes:
		warnings = c.exit(&status, 0, "Completed")
	default:
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: c.since}
		status.Started, status.Ready = new(true), c.behaviour != Unready
		if !status.Ready {
			warnings = c.warn("Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503")
		}
	}
	return status, warnings
}

// waitingState returns what keeps the container from starting, if anything does.
func (c container) waitingState() (*corev1.ContainerStateWaiting, []warning) {
	wait := func(reason, message string) *corev1.ContainerStateWaiting {
		return &corev1.ContainerStateWaiting{Reason: reason, Message: message}
	}
	switch {
	case c.held != nil && c.held.Message == "":
		return c.held, nil
	case c.behaviour == Pending:
		return wait("ContainerCreating", ""), nil
	case c.behaviour == InvalidImage:
		message := fmt.Sprintf("Failed to apply default image tag %q: couldn't parse image name %[1]q: invalid reference format", c.spec.Image)
		return wait("InvalidImageName", message), c.warn("InspectFailed", message)
	case c.behaviour == NoImage && c.spec.ImagePullPolicy == corev1.PullNever:
		message := fmt.Sprintf("Container image %q is not present with pull policy of Never", c.spec.Image)
		return wait("ErrImageNeverPull", message), c.warn("ErrImageNeverPull", message)
	case c.behaviour == NoImage:
		return wait("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q", c.spec.Image)),
			c.warn("Failed", fmt.Sprintf("Failed to pull image %q: not found", c.spec.Image))
	case c.held != nil:
		return c.held, c.warn("Failed", "Error: "+c.held.Message)
	case !slices.Contains(behaviours, c.behaviour):
		message := fmt.Sprintf("the sandbox has no behaviour %q; it knows %v", c.behaviour, behaviours)
		return wait("CreateContainerError", message), c.warn("Failed", message)
	}
	return nil, nil
}

func (c container) exit(status *corev1.ContainerStatus, code int32, reason string) []warning {
	ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: reason, StartedAt: c.since, FinishedAt: c.since,
	}}
	if c.restart == corev1.RestartPolicyNever || c.restart == corev1.RestartPolicyOnFailure && code == 0 {
		status.State = ended
		return nil
	}
	status.LastTerminationState, status.RestartCount = ended, crashRestarts
	status.State.Waiting = &corev1.ContainerStateWaiting{
		Reason: "CrashLoopBackOff", Message: "back-off 5m0s restarting failed container=" + c.spec.Name,
	}
	return c.warn("BackOff", "Back-off restarting failed container "+c.spec.Name)
}

func (c container) warn(reason, message string) []warning {
	return []warning{{reason: reason, message: message, container: c.spec.Name}}
}
