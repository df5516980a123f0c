package node

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/kubeclient"
)

// absences describes the ConfigMaps and Secrets that a pod needs and that do not exist.
type absences struct {
	volume    string
	variables map[string]string // by container
}

func (a absences) any() bool { return a.volume != "" || len(a.variables) > 0 }

// reference names a ConfigMap or a Secret, and perhaps one key of it.
type reference struct {
	kind, name, key string
	optional        *bool
}

func (n *Node) absences(ctx context.Context, pod *corev1.Pod) (absences, error) {
	absent := absences{variables: map[string]string{}}
	for _, volume := range pod.Spec.Volumes {
		message, err := n.firstAbsent(ctx, pod.Namespace, volumeReferences(volume))
		if err != nil {
			return absent, err
		}
		if message != "" {
			absent.volume = fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", volume.Name, message)
			return absent, nil
		}
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		message, err := n.firstAbsent(ctx, pod.Namespace, variableReferences(c))
		if err != nil {
			return absent, err
		}
		if message != "" {
			absent.variables[c.Name] = message
		}
	}
	return absent, nil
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

// firstAbsent describes the first required reference that leads nowhere, or returns "".
func (n *Node) firstAbsent(ctx context.Context, namespace string, references []reference) (string, error) {
	for _, r := range references {
		if r.optional != nil && *r.optional {
			continue
		}
		hasKey, err := n.hasKey(ctx, namespace, r)
		switch {
		case apierrors.IsNotFound(err):
			return fmt.Sprintf("%s %q not found", r.kind, r.name), nil
		case err != nil:
			return "", err
		case r.key != "" && !hasKey:
			return fmt.Sprintf("couldn't find key %s in %s %s/%s", r.key, r.kind, namespace, r.name), nil
		}
	}
	return "", nil
}

func (n *Node) hasKey(ctx context.Context, namespace string, r reference) (bool, error) {
	if r.kind == "secret" {
		secret, err := kubeclient.For[*corev1.Secret](n.client, kubeclient.Secrets).In(namespace).Get(ctx, r.name)
		if err != nil {
			return false, err
		}
		_, ok := secret.Data[r.key]
		return ok, nil
	}
	configMap, err := kubeclient.For[*corev1.ConfigMap](n.client, kubeclient.ConfigMaps).In(namespace).Get(ctx, r.name)
	if err != nil {
		return false, err
	}
	_, ok := configMap.Data[r.key]
	return ok, nil
}
