package node

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/kubeclient"
)

// warning is an Event to record about a pod, or about one of its containers.
type warning struct{ reason, message, container string }

// record writes the warning once, however often it is asked to.
func (n *Node) record(ctx context.Context, pod *corev1.Pod, w warning) error {
	now := metav1.Now()
	sum := sha256.Sum256(fmt.Append(nil, pod.UID, w))
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("sandbox.%x", sum[:10])},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
		},
		Type: corev1.EventTypeWarning, Reason: w.reason, Message: w.message,
		Source:         corev1.EventSource{Component: "sandbox", Host: Name},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if w.container != "" {
		event.InvolvedObject.FieldPath = "spec.containers{" + w.container + "}"
	}
	return create(ctx, kubeclient.For[*corev1.Event](n.client, kubeclient.Events).In(pod.Namespace), event)
}
