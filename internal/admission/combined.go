package admission

import (
	"cmp"
	"context"
	"slices"

	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/admission/offline"
	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
)

// JudgesOnlyAsWritten reports whether a check needs no valid objects, since every policy is given what the files say.
func (e *Evaluator) JudgesOnlyAsWritten(ctx context.Context) bool {
	return !slices.ContainsFunc(e.currentChain(ctx).steps, func(s *step) bool { return s.policy.Input == "" })
}

// CheckCombined shows all the objects at once to the policies that take them so. Files has the file of each object.
// The verdict is on a List named combined.
func (e *Evaluator) CheckCombined(ctx context.Context, objects []map[string]any, files []string, options CheckOptions) (Checked, error) {
	others := slices.Concat(options.Inventory, objects)
	c := checker{evaluator: e, chain: e.currentChain(ctx), options: options, kinds: offline.DefinedKinds(others)}
	c.only = func(policy *policies.Policy) bool { return policy.Input == policies.CombinedInput }
	for i, object := range others {
		others[i] = c.kinds.AsCreated(object, cmp.Or(options.Namespace, "default"))
	}

	list := map[string]any{"apiVersion": "v1", "kind": "List", "metadata": map[string]any{"name": "combined"}}
	request, err := c.request(list, false)
	if err != nil {
		return Checked{}, err
	}
	defer request.Release()
	request.Point, request.Now = policies.AtCheck, e.options.Now()
	request.SetCluster(ctx, inventory.Overlay(others, options.Cluster))
	for i, object := range objects {
		request.Combined = append(request.Combined, policies.FileObject{Path: files[i], Contents: object})
	}
	slices.SortStableFunc(request.Combined, func(a, b policies.FileObject) int { return cmp.Compare(a.Path, b.Path) })

	c.explainer = newExplainer(options.Explain)
	p := c.run(ctx, policies.Validate, request)
	d := p.decision
	redact := kubeobject.Redactor(slices.DeleteFunc(slices.Clone(objects), func(o map[string]any) bool { return !kubeobject.IsSecret(o) })...)
	for i, finding := range d.Findings {
		d.Findings[i].Message, d.Findings[i].Field = redact(finding.Message), "" // a field would not say of which object
	}
	return Checked{
		Allowed: d.Allowed, Findings: d.Findings, Excused: d.Excused, Matched: p.matched, Defaulted: list, Object: list,
		Explanations: c.explainer.finish(),
	}, ctx.Err()
}
