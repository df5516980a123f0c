package preview

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

const (
	lifeAnnotation = "postern.dev/life"
	// These list the keys that a plan gave a namespace, so that a later one can take them away.
	labelKeysAnnotation      = "postern.dev/labels"
	annotationKeysAnnotation = "postern.dev/annotations"
)

// A tenure is what the namespace of a record's name is to that record.
type tenure int

const (
	absent  tenure = iota
	foreign        // someone else's: never written, never deleted
	leaving        // the environment's, but terminating or from another life
	current
)

func (m *Manager) tenureOf(namespace *corev1.Namespace, e entry) tenure {
	switch {
	case namespace == nil:
		return absent
	case !m.options.Module.Owns(namespace) || namespace.Labels[Label] != e.Key:
		return foreign
	case namespace.DeletionTimestamp != nil || namespace.Annotations[lifeAnnotation] != e.Value.Life:
		return leaving
	}
	return current
}

// isOwnAndActive is true of a namespace of any of the environment's lives that is not terminating.
func (m *Manager) isOwnAndActive(namespace *corev1.Namespace, e entry) bool {
	tenure := m.tenureOf(namespace, e)
	return (tenure == current || tenure == leaving) && namespace.DeletionTimestamp == nil
}

func errForeignNamespace(name string) error {
	return fault.Conflict.Errorf("namespace %s already exists and belongs to someone else; Postern does not adopt namespaces", name)
}

func (s site) namespaces() kubeclient.Collection[*corev1.Namespace] {
	return kubeclient.For[*corev1.Namespace](s.client, kubeclient.Namespaces)
}

// namespace gives nil for one that is not there.
func (s site) namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	namespace, err := s.namespaces().Get(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read namespace %s: %w", name, err)
	}
	return namespace, nil
}

// createNamespace cannot take over another's, as an apply could.
func (s site) createNamespace(ctx context.Context, r environment) (*corev1.Namespace, error) {
	annotations := r.namespaceAnnotations()
	annotations[lifeAnnotation] = r.Life
	namespace, err := s.namespaces().Create(ctx, &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: r.Namespace, Labels: r.Labels, Annotations: annotations},
	})
	if err != nil {
		return nil, fmt.Errorf("create namespace %s: %w", r.Namespace, err)
	}
	return namespace, nil
}

// isMarked reports whether a namespace has the labels and annotations that its plan gives it.
func isMarked(namespace *corev1.Namespace, r environment) bool {
	return includes(namespace.Labels, r.Labels) && includes(namespace.Annotations, r.namespaceAnnotations())
}

func (r environment) namespaceAnnotations() map[string]string {
	keys := func(entries map[string]string) string { return strings.Join(slices.Sorted(maps.Keys(entries)), " ") }
	annotations := map[string]string{labelKeysAnnotation: keys(r.Labels), annotationKeysAnnotation: keys(r.Annotations)}
	maps.Copy(annotations, r.Annotations)
	return annotations
}

func includes(all, some map[string]string) bool {
	for key, want := range some {
		if got, found := all[key]; !found || got != want {
			return false
		}
	}
	return true
}

func (s site) markNamespace(ctx context.Context, namespace *corev1.Namespace, r environment) error {
	patch, err := json.Marshal(map[string]map[string]any{"metadata": {
		"uid":         namespace.UID,
		"labels":      replacing(namespace.Annotations[labelKeysAnnotation], r.Labels),
		"annotations": replacing(namespace.Annotations[annotationKeysAnnotation], r.namespaceAnnotations()),
	}})
	if err == nil {
		_, err = s.namespaces().Patch(ctx, namespace.Name, types.MergePatchType, patch)
	}
	if err != nil {
		return fmt.Errorf("label namespace %s: %w", namespace.Name, err)
	}
	return nil
}

// replacing is the merge patch that sets the wanted entries and removes the other listed keys.
func replacing(keys string, wanted map[string]string) map[string]*string {
	patch := map[string]*string{}
	for key := range strings.FieldsSeq(keys) {
		patch[key] = nil
	}
	for key, value := range wanted {
		patch[key] = &value
	}
	return patch
}

// deleteNamespace removes exactly the one that was seen, never a successor of the same name.
func (s site) deleteNamespace(ctx context.Context, namespace *corev1.Namespace) error {
	err := s.namespaces().Delete(ctx, namespace.Name, kubeclient.DeleteOptions{UID: namespace.UID})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete namespace %s: %w", namespace.Name, err)
	}
	return nil
}

// whyStillThere says what the namespace controller is waiting for.
func whyStillThere(namespace *corev1.Namespace) string {
	var causes []string
	for _, condition := range namespace.Status.Conditions {
		if condition.Status == corev1.ConditionTrue {
			causes = append(causes, fmt.Sprintf("%s: %s", condition.Type, condition.Message))
		}
	}
	if len(causes) == 0 {
		return fmt.Sprintf("waiting for namespace %s to be deleted", namespace.Name)
	}
	return fmt.Sprintf("waiting for namespace %s to be deleted: %s", namespace.Name, strings.Join(causes, "; "))
}
