package node

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// LateBindingClass is a StorageClass whose claims bind only once a pod that uses them is scheduled.
const LateBindingClass = "on-first-use"

const selectedNodeAnnotation = "volume.kubernetes.io/selected-node"

func (n *Node) reconcileClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, a annotations) error {
	want := corev1.ClaimBound
	switch a.behaviour() {
	case Manual, Pending:
		return nil
	case Lost:
		want = corev1.ClaimLost
	}
	if claim.Status.Phase == want {
		return nil
	}
	if waits, err := n.waitsForPod(ctx, claim); waits || err != nil {
		return err
	}
	claim = claim.DeepCopy()
	if claim.Spec.VolumeName == "" {
		claim.Spec.VolumeName = "pvc-" + string(claim.UID)
		_, err := n.claims.In(claim.Namespace).Update(ctx, claim)
		return err // the watch brings it back for its status
	}
	claim.Status.Phase, claim.Status.AccessModes, claim.Status.Capacity = want, claim.Spec.AccessModes, claim.Spec.Resources.Requests
	return updateStatus(ctx, n.claims, claim)
}

func (n *Node) waitsForPod(ctx context.Context, claim *corev1.PersistentVolumeClaim) (bool, error) {
	name := claim.Spec.StorageClassName
	if name == nil || *name == "" || claim.Annotations[selectedNodeAnnotation] != "" {
		return false, nil
	}
	class, err := n.classes.Get(ctx, *name)
	if apierrors.IsNotFound(err) {
		return false, nil // manifests name the classes of the cluster that they were written for
	}
	return err == nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer, err
}

// reserveClaims marks the pod's claims as used on this node, as the scheduler does. It describes
// the first one that does not exist.
func (n *Node) reserveClaims(ctx context.Context, pod *corev1.Pod) (missing string, err error) {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, selectedNodeAnnotation, Name)
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		if _, err := n.claims.In(pod.Namespace).Patch(ctx, name, types.MergePatchType, patch); apierrors.IsNotFound(err) {
			return fmt.Sprintf("persistentvolumeclaim %q not found.", name), nil
		} else if err != nil {
			return "", err
		}
	}
	return "", nil
}
