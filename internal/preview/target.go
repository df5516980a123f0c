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
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

// The annotations of an environment's namespace.
const (
	uidAnnotation = "postern.dev/life"
	// These list the keys that a plan gave the namespace, so that a later plan can take them away.
	labelKeysAnnotation      = "postern.dev/labels"
	annotationKeysAnnotation = "postern.dev/annotations"
)

// applySetLabel is how kro finds what to delete with an instance.
const applySetLabel = "applyset.kubernetes.io/part-of"

// clusters are where environments can run: the default cluster, named "", and those that the configuration names.
type clusters struct {
	module naming.Module
	names  []string
	client func(ctx context.Context, name string) (*kubeclient.Client, error)
}

func clusterName(cluster string) string {
	if cluster == "" {
		return "the cluster"
	}
	return "cluster " + cluster
}

// A target reads and writes in one cluster on behalf of one environment.
type target struct {
	cluster, id string
	module      naming.Module
	owner       apply.Owner
	client      *kubeclient.Client
	applier     *apply.Applier
	namespaces  kubeclient.Collection[*corev1.Namespace]
}

func (c clusters) target(ctx context.Context, cluster, id string) (target, error) {
	client, err := c.client(ctx, cluster)
	if err != nil {
		return target{}, err
	}
	owner := apply.Owner{Manager: string(c.module) + "/" + id, Labels: labels.Merge(c.module.Labels(), labels.Set{Label: id})}
	return target{
		cluster: cluster, id: id, module: c.module, owner: owner, client: client,
		applier: apply.New(client, owner), namespaces: kubeclient.For[*corev1.Namespace](client, kubeclient.Namespaces),
	}, nil
}

// An ownership says whether the namespace that has an environment's name is that environment's.
type ownership int

const (
	absent  ownership = iota // there is no such namespace
	foreign                  // someone else's: never written, never deleted
	stale                    // the environment's, but terminating or left from before a teardown
	current                  // the environment's, and in use
)

func (o ownership) owned() bool { return o == stale || o == current }

func (t target) ownership(namespace *corev1.Namespace, env storedEnv) ownership {
	switch {
	case namespace == nil:
		return absent
	case !t.module.Owns(namespace) || namespace.Labels[Label] != t.id:
		return foreign
	case namespace.DeletionTimestamp != nil || namespace.Annotations[uidAnnotation] != env.UID:
		return stale
	}
	return current
}

// ownsActive reports whether a namespace is the environment's, under any UID, and is not terminating.
func (t target) ownsActive(namespace *corev1.Namespace, env storedEnv) bool {
	return t.ownership(namespace, env).owned() && namespace.DeletionTimestamp == nil
}

func errForeignNamespace(name string) error {
	return fault.Conflict.Errorf("namespace %s already exists and belongs to someone else; Postern does not adopt namespaces", name)
}

// getNamespace gives nil for one that does not exist.
func (t target) getNamespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	namespace, err := t.namespaces.Get(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read namespace %s: %w", name, err)
	}
	return namespace, nil
}

// createNamespace uses a create, since an apply could take over someone else's namespace.
func (t target) createNamespace(ctx context.Context, env storedEnv) (*corev1.Namespace, error) {
	metadata := metav1.ObjectMeta{Name: env.Namespace, Labels: env.Labels, Annotations: env.namespaceAnnotations()}
	metadata.Annotations[uidAnnotation] = env.UID
	namespace, err := t.namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metadata})
	if err != nil {
		return nil, fmt.Errorf("create namespace %s: %w", env.Namespace, err)
	}
	return namespace, nil
}

// labelNamespace gives a namespace the labels and annotations of the plan, and takes away those of earlier plans.
func (t target) labelNamespace(ctx context.Context, namespace *corev1.Namespace, env storedEnv) error {
	patch, err := json.Marshal(map[string]map[string]any{"metadata": {
		"uid":         namespace.UID,
		"labels":      mergePatch(namespace.Annotations[labelKeysAnnotation], env.Labels),
		"annotations": mergePatch(namespace.Annotations[annotationKeysAnnotation], env.namespaceAnnotations()),
	}})
	if err == nil {
		_, err = t.namespaces.Patch(ctx, namespace.Name, types.MergePatchType, patch)
	}
	if err != nil {
		return fmt.Errorf("label namespace %s: %w", namespace.Name, err)
	}
	return nil
}

// deleteNamespace deletes exactly the one that was read, never a successor of the same name.
func (t target) deleteNamespace(ctx context.Context, namespace *corev1.Namespace) error {
	err := t.namespaces.Delete(ctx, namespace.Name, kubeclient.DeleteOptions{UID: namespace.UID})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete namespace %s: %w", namespace.Name, err)
	}
	return nil
}

// isHeldByKro reports whether a terminating namespace is a kro instance's child. If the instance is inside, each waits for the other.
func isHeldByKro(namespace *corev1.Namespace) bool {
	return namespace.DeletionTimestamp != nil && namespace.Labels[ready.KroInstanceLabel] != "" && namespace.Labels[applySetLabel] != ""
}

// releaseFromKro takes a namespace out of what kro waits for. Before the namespace terminates, kro would put the label back.
func (t target) releaseFromKro(ctx context.Context, namespace *corev1.Namespace) error {
	patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q, "labels": {%q: null}}}`, namespace.ResourceVersion, applySetLabel)
	_, err := t.namespaces.Patch(ctx, namespace.Name, types.MergePatchType, patch)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("release namespace %s from kro: %w", namespace.Name, err)
	}
	return nil
}

// isLabelled reports whether a namespace has the labels and annotations that the plan gives it.
func isLabelled(namespace *corev1.Namespace, env storedEnv) bool {
	includes := func(all, some labels.Set) bool { return labels.ValidatedSetSelector(some).Matches(all) }
	return includes(namespace.Labels, env.Labels) && includes(namespace.Annotations, env.namespaceAnnotations())
}

func (e storedEnv) namespaceAnnotations() map[string]string {
	keys := func(entries map[string]string) string { return strings.Join(slices.Sorted(maps.Keys(entries)), " ") }
	return labels.Merge(labels.Set{labelKeysAnnotation: keys(e.Labels), annotationKeysAnnotation: keys(e.Annotations)}, e.Annotations)
}

// mergePatch sets the wanted entries, and removes the other keys of a space-separated list.
func mergePatch(previousKeys string, wanted map[string]string) map[string]*string {
	patch := map[string]*string{}
	for key := range strings.FieldsSeq(previousKeys) {
		patch[key] = nil
	}
	for key, value := range wanted {
		patch[key] = &value
	}
	return patch
}
