package preview

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/state/record"
)

// sweep removes the namespaces and plans that no record wants. What belongs
// to a record that cannot be read is left alone.
func (t *tick) sweep(ctx context.Context, page record.Page[environment]) error {
	records := make(map[string]environment, len(page.Records))
	for _, e := range page.Records {
		records[e.Key] = e.Value
	}
	unreadable := map[string]bool{}
	for _, failure := range page.Unreadable {
		unreadable[failure.Key] = true
	}
	for cluster, namespaces := range t.namespaces {
		for _, namespace := range namespaces {
			id := namespace.Labels[Label]
			if unreadable[id] || records[id].accountsFor(cluster, namespace) || namespace.DeletionTimestamp != nil {
				continue
			}
			if removed, err := t.removeOrphan(ctx, cluster, namespace); removed || err != nil {
				t.report(id, "removed orphaned namespace "+namespace.Name, err)
			}
		}
	}
	removed, err := t.plans.Sweep(ctx, t.now(), func(id, name string) bool { return unreadable[id] || records[id].Plan.Name == name })
	if removed > 0 {
		t.report("plans", fmt.Sprintf("removed %d unused chunks", removed), nil)
	}
	return err
}

// accountsFor reports whether a pass over the record would meet a namespace.
// Its life counts too, because two configured names may lead to one cluster.
func (r environment) accountsFor(cluster string, namespace *corev1.Namespace) bool {
	return r.Namespace == namespace.Name && (r.Cluster == cluster || r.Life == namespace.Annotations[lifeAnnotation])
}

// removeOrphan looks at the record once more before it deletes.
func (t *tick) removeOrphan(ctx context.Context, cluster string, namespace *corev1.Namespace) (removed bool, err error) {
	id := namespace.Labels[Label]
	latest, err := t.records.Get(ctx, id)
	if err != nil || latest.Value.accountsFor(cluster, namespace) {
		return false, err
	}
	at, err := t.site(ctx, id, cluster)
	if err != nil {
		return false, err
	}
	return true, at.deleteNamespace(ctx, namespace)
}
