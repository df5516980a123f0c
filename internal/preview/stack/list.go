package stack

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
)

// A Summary is one definition or singleton, as a listing shows it.
type Summary struct {
	Name         string    `json:"name" doc:"A singleton's key, or a definition's Kind/name"`
	Cluster      string    `json:"cluster,omitempty"`
	Role         string    `json:"role" doc:"definition or singleton"`
	Object       apply.Ref `json:"object"`
	Defines      string    `json:"defines,omitempty" doc:"The kind that a definition adds, as Kind.group"`
	Fingerprint  string    `json:"fingerprint,omitempty" doc:"What a singleton's spec hashes to"`
	Instances    *int      `json:"instances" doc:"How many objects a definition's kind has; null if unknown, or for a singleton"`
	Environments int       `json:"environments" doc:"How many live environments use it"`
	Health       string    `json:"health" doc:"healthy or degraded"`
	Reason       string    `json:"reason,omitempty" doc:"Why it is degraded"`
}

// List describes every definition and singleton, by cluster and name. It
// leaves the count of environments to the caller.
func (r *Registry) List(ctx context.Context) ([]Summary, error) {
	page, err := r.records.List(ctx, record.Query{})
	if err != nil {
		return nil, err
	}
	summaries := make([]Summary, len(page.Records)+len(page.Unreadable))
	_ = apply.Each(page.Records, func(index int, rec objectRecord) error { // what fails makes its member degraded
		summaries[index] = r.summarise(ctx, rec)
		return nil
	})
	for index, unreadable := range page.Unreadable {
		summaries[len(page.Records)+index] = Summary{Name: unreadable.Key, Health: "degraded", Reason: unreadable.Error()}
	}
	slices.SortFunc(summaries, func(a, b Summary) int { return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Name, b.Name)) })
	return summaries, nil
}

func (r *Registry) summarise(ctx context.Context, rec objectRecord) Summary {
	member := Member{Name: rec.Value.Name, Object: rec.Value.Object, record: rec}
	summary := Summary{
		Name: member.Name, Cluster: rec.Value.Cluster, Role: "singleton", Object: member.Object,
		Fingerprint: rec.Value.Fingerprint, Health: "degraded",
	}
	at, err := r.target(ctx, rec.Value.Cluster)
	if err == nil {
		member.live, err = at.get(ctx, member.Object)
	}
	if err == nil {
		err = at.assess(ctx, &member, nil)
	}
	defines := rec.Value.Defines
	if defines != nil {
		summary.Role, summary.Defines = "definition", defines.GroupVersionKind().GroupKind().String()
	}
	if defines != nil && err == nil {
		if count, err := at.countInstances(ctx, member); err == nil {
			summary.Instances = &count
		}
	}
	switch {
	case err != nil:
		summary.Reason = err.Error()
	case member.State != ready.Ready:
		summary.Reason = member.Reason
	default:
		summary.Health = "healthy"
	}
	return summary
}

// countInstances lists a definition's kind in every namespace.
func (t target) countInstances(ctx context.Context, definition Member) (int, error) {
	kind := definition.record.Value.Defines
	resource, err := t.client.Resolve(ctx, kind.GroupVersionKind())
	// A CRD can hold objects in a version that it does not serve; a definition that kro never accepted has no CRD.
	if kubeclient.IsUnknownKind(err) && (definition.live == nil || isKroDefinition(definition.Object)) {
		return 0, nil
	}
	var instances []*metav1.PartialObjectMetadata
	if err == nil {
		instances, err = kubeclient.For[*metav1.PartialObjectMetadata](t.client, resource).Collect(ctx, kubeclient.ListOptions{})
	}
	if err != nil {
		return 0, fmt.Errorf("list %s objects: %w", kind.Kind, err)
	}
	return len(instances), nil
}
