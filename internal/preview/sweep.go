package preview

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/state"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
)

// A namespaceIndex holds the namespaces of environments by cluster and then by name. It lacks a cluster that did not answer.
type namespaceIndex map[string]map[string]*corev1.Namespace

func (c clusters) listNamespaces(ctx context.Context) (index namespaceIndex, failures error) {
	index = namespaceIndex{}
	options := kubeclient.ListOptions{LabelSelector: c.module.Selector() + "," + Label}
	for _, cluster := range append([]string{""}, c.names...) {
		var namespaces []*corev1.Namespace
		client, err := c.client(ctx, cluster)
		if err == nil {
			namespaces, err = kubeclient.For[*corev1.Namespace](client, kubeclient.Namespaces).Collect(ctx, options)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("list the namespaces of %s: %w", clusterName(cluster), err))
			continue
		}

		index[cluster] = make(map[string]*corev1.Namespace, len(namespaces))
		for _, namespace := range namespaces {
			index[cluster][namespace.Name] = namespace
		}
	}
	return index, failures
}

// sweep removes the namespaces and plans that no record accounts for. What belongs to an unreadable record is left alone.
func (r *reconciler) sweep(ctx context.Context, page record.Page[storedEnv], index namespaceIndex) (actions []state.Action, err error) {
	environments := make(map[string]storedEnv, len(page.Records))
	for _, rec := range page.Records {
		environments[rec.Key] = rec.Value
	}
	unreadable := map[string]bool{}
	for _, failure := range page.Unreadable {
		unreadable[failure.Key] = true
	}

	for cluster, namespaces := range index {
		for _, namespace := range namespaces {
			id := namespace.Labels[Label]
			going := namespace.DeletionTimestamp != nil && !isHeldByKro(namespace)
			if unreadable[id] || environments[id].accountsFor(cluster, namespace) || going {
				continue
			}
			if removed, err := r.removeOrphan(ctx, cluster, namespace); removed || err != nil {
				actions = append(actions, state.NewAction(id, "removed orphaned namespace "+namespace.Name, err))
			}
		}
	}

	inUse := func(id, name string) bool { return unreadable[id] || environments[id].Plan.Name == name }
	removed, err := r.store.plans.Sweep(ctx, r.now(), inUse)
	if removed > 0 {
		actions = append(actions, state.NewAction("plans", fmt.Sprintf("removed %d unused chunks", removed), nil))
	}
	return actions, err
}

// accountsFor reports whether reconciling the environment would deal with a namespace.
// A matching UID counts too, because two configured names may lead to one cluster.
func (e storedEnv) accountsFor(cluster string, namespace *corev1.Namespace) bool {
	return e.Namespace == namespace.Name && (e.Cluster == cluster || e.UID == namespace.Annotations[uidAnnotation])
}

// removeOrphan reads the record once more before it deletes.
func (r *reconciler) removeOrphan(ctx context.Context, cluster string, namespace *corev1.Namespace) (removed bool, err error) {
	id := namespace.Labels[Label]
	latest, err := r.store.records.Get(ctx, id)
	if err != nil || latest.Value.accountsFor(cluster, namespace) {
		return false, err
	}
	at, err := r.clusters.target(ctx, cluster, id)
	if err != nil {
		return false, err
	}
	if isHeldByKro(namespace) {
		return true, at.releaseFromKro(ctx, namespace)
	}
	return true, at.deleteNamespace(ctx, namespace)
}
