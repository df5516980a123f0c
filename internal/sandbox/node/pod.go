package node

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/kubeclient"
)

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func needsReconciling(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || !finished(pod) }

func (n *Node) reconcilePod(ctx context.Context, pod *corev1.Pod, a annotations) error {
	switch {
	// The namespace controller would sit out half the grace period of any pod that it found running.
	case pod.DeletionTimestamp != nil, a.namespace.GetDeletionTimestamp() != nil:
		return n.terminate(ctx, pod)
	case a.asks(pod, Manual), len(pod.Spec.SchedulingGates) > 0:
		return nil
	case pod.Spec.NodeName == "":
		return n.schedule(ctx, pod, a)
	}
	var missing missingReferences
	if pod.Status.Phase == corev1.PodPending {
		var err error
		if missing, err = n.findMissing(ctx, pod); err != nil {
			return err
		}
	}
	status, warnings := podStatus(pod, a, missing, metav1.Now().Rfc3339Copy())
	if status.PodIP == "" {
		status.HostIP, status.PodIP = hostAddress, podAddress(n.podsSeen.Add(1)-1)
	}
	if err := n.report(ctx, pod, status, warnings); err != nil || !missing.any() {
		return err
	}
	return errBlocked
}

func (n *Node) schedule(ctx context.Context, pod *corev1.Pod, a annotations) error {
	if a.asks(pod, Unschedulable) {
		return n.reportUnschedulable(ctx, pod, "1 Insufficient cpu.")
	}
	missing, err := n.reserveClaims(ctx, pod)
	if err != nil {
		return err
	}
	if missing != "" {
		return errors.Join(errBlocked, n.reportUnschedulable(ctx, pod, missing))
	}
	bindings := kubeclient.Resource{Version: "v1", Kind: "Binding", Plural: "bindings", Namespaced: true}
	_, err = kubeclient.For[*corev1.Binding](n.client, bindings).Create(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: Name},
	})
	return err
}

func (n *Node) reportUnschedulable(ctx context.Context, pod *corev1.Pod, why string) error {
	message, status := "0/1 nodes are available: "+why, *pod.Status.DeepCopy()
	setCondition(&status, corev1.PodScheduled, false, corev1.PodReasonUnschedulable, message, metav1.Now())
	return n.report(ctx, pod, status, []warning{{reason: "FailedScheduling", message: message}})
}

// report writes a status that has changed. Its Events go first, so that whoever sees it finds them.
func (n *Node) report(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus, warnings []warning) error {
	if equality.Semantic.DeepEqual(status, pod.Status) {
		return nil
	}
	for _, w := range warnings {
		if err := n.record(ctx, pod, w); err != nil {
			n.log.DebugContext(ctx, "sandbox: event not recorded", "pod", pod.Name, "error", err)
		}
	}
	pod = pod.DeepCopy()
	pod.Status = status
	return updateStatus(ctx, n.pods, pod)
}

func (n *Node) terminate(ctx context.Context, pod *corev1.Pod) error {
	// A Job holds its pods by a finalizer, and may wait to hear how they ended.
	if len(pod.Finalizers) > 0 && !finished(pod) {
		status := *pod.Status.DeepCopy()
		stop(&status, metav1.Now())
		if err := n.report(ctx, pod, status, nil); err != nil {
			return err
		}
	}
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
		return nil
	}
	return n.pods.In(pod.Namespace).Delete(ctx, pod.Name, kubeclient.DeleteOptions{UID: pod.UID, GracePeriodSeconds: new(int64(0))})
}
