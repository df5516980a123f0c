package preview

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/preview/stack"
)

func (p *planner) stackRequest(pending *pendingPlan) stack.Request {
	sent := pending.request.sent
	return stack.Request{
		Cluster: pending.target.cluster, Blueprint: sent.Blueprint, Shared: pending.plan.Shared,
		Update: sent.UpdateSingletons, Specs: p.sharedSpecs,
	}
}

// sharedSpecs gives, by blueprint, the spec that its shared files hold for a definition.
// A blueprint whose files cannot be read is left out: its own provisions report that.
func (p *planner) sharedSpecs(ctx context.Context, definition apply.Ref) map[string]any {
	specs := map[string]any{}
	for name, bp := range p.blueprints() {
		if len(bp.Shared) == 0 {
			continue
		}
		objects, err := source.Read(ctx, bp.Shared, nil, source.Options{})
		if err != nil {
			continue
		}
		for _, object := range objects {
			ref := apply.RefOf(&unstructured.Unstructured{Object: object.Content})
			if ref.GroupKind() == definition.GroupKind() && ref.Name == definition.Name {
				specs[name] = object.Content["spec"]
			}
		}
	}
	return specs
}
