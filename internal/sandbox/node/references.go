package node

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/object"
)

// missingReferences describes the ConfigMaps and Secrets that a pod needs and that do not exist.
type missingReferences struct {
	volume    string
	variables map[string]string // by container
}

func (m missingReferences) any() bool { return m.volume != "" || len(m.variables) > 0 }

// reference names a ConfigMap or a Secret, and perhaps one key of it.
type reference struct {
	kind, name, key string
	optional        *bool
}

func (n *Node) findMissing(ctx context.Context, pod *corev1.Pod) (missingReferences, error) {
	missing := missingReferences{variables: map[string]string{}}
	for _, volume := range pod.Spec.Volumes {
		if !isMounted(pod, volume) {
			continue
		}
		message, err := n.firstMissing(ctx, pod.Namespace, volumeReferences(volume))
		if err != nil {
			return missing, err
		}
		if message != "" {
			missing.volume = fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", volume.Name, message)
			return missing, nil
		}
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		message, err := n.firstMissing(ctx, pod.Namespace, variableReferences(c))
		if err != nil {
			return missing, err
		}
		if message != "" {
			missing.variables[c.Name] = message
		}
	}
	return missing, nil
}

// isMounted reports whether any container uses the volume. A kubelet does not set up the others.
func isMounted(pod *corev1.Pod, volume corev1.Volume) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume.Name })
	})
}

func volumeReferences(volume corev1.Volume) []reference {
	switch {
	case volume.ConfigMap != nil:
		return []reference{{"configmap", volume.ConfigMap.Name, "", volume.ConfigMap.Optional}}
	case volume.Secret != nil:
		return []reference{{"secret", volume.Secret.SecretName, "", volume.Secret.Optional}}
	}
	return nil
}

func variableReferences(c corev1.Container) []reference {
	var references []reference
	for _, source := range c.EnvFrom {
		if r := source.ConfigMapRef; r != nil {
			references = append(references, reference{"configmap", r.Name, "", r.Optional})
		}
		if r := source.SecretRef; r != nil {
			references = append(references, reference{"secret", r.Name, "", r.Optional})
		}
	}
	for _, variable := range c.Env {
		if variable.ValueFrom == nil {
			continue
		}
		if r := variable.ValueFrom.ConfigMapKeyRef; r != nil {
			references = append(references, reference{"configmap", r.Name, r.Key, r.Optional})
		}
		if r := variable.ValueFrom.SecretKeyRef; r != nil {
			references = append(references, reference{"secret", r.Name, r.Key, r.Optional})
		}
	}
	return references
}

// firstMissing describes the first required reference whose object or key does not exist, or returns "".
func (n *Node) firstMissing(ctx context.Context, namespace string, references []reference) (string, error) {
	for _, r := range references {
		if r.optional != nil && *r.optional {
			continue
		}
		live, err := collectionOf[*unstructured.Unstructured](n.client, r.kind+"s").In(namespace).Get(ctx, r.name)
		switch {
		case apierrors.IsNotFound(err):
			return fmt.Sprintf("%s %q not found", r.kind, r.name), nil
		case err != nil:
			return "", err
		case r.key != "" && object.Value(live.Object, "data", r.key) == nil:
			return fmt.Sprintf("couldn't find key %s in %s %s/%s", r.key, live.GetKind(), namespace, r.name), nil
		}
	}
	return "", nil
}
