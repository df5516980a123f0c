package load

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/stored"
)

// Guard gives the policy that keeps out of the cluster an object which could not be enforced as it is written.
// The loader must have a cluster.
func (l *Loader) Guard() *policies.Policy {
	own := []string{""}
	rules := match.Rules{{Groups: []string{stored.ConstraintsGroup}, Subresources: own}}
	for _, kind := range stored.Kinds {
		rules = append(rules, match.Rule{Groups: []string{kind.Group}, Resources: []string{kind.Plural}, Subresources: own})
	}
	if namespaces := l.options.Cluster.Namespaces; len(namespaces) > 0 {
		for _, label := range slices.Sorted(maps.Keys(stored.ConfigMapLabels)) {
			rules = append(rules, match.Rule{
				Groups: []string{""}, Resources: []string{"configmaps"}, Subresources: own,
				Namespaces: namespaces, Labels: map[string]string{label: stored.ConfigMapLabels[label]},
			})
		}
	}
	return &policies.Policy{
		Name: "valid-policy", Title: "Policies can be enforced as they are written", File: stored.Address, Rules: rules,
		Validator: policies.ProgramFunc(l.guard), OnError: policies.Reject,
		Action: policies.Deny, Actions: map[policies.Point]policies.Action{policies.AtAdmission: policies.Deny},
		Skip: func(_ policies.Phase, request *policies.Request) string {
			if request.Point == policies.AtScan {
				return "a scan, since a stored policy's errors are in its status"
			}
			return ""
		},
	}
}

func (l *Loader) guard(ctx context.Context, request *policies.Request) (result policies.Result, _ error) {
	resource := kubeclient.Resource{Group: request.Resource.Group, Plural: request.Resource.Resource}
	candidate := stored.NewObject(resource, &unstructured.Unstructured{Object: request.Member("object")})
	objects := l.objects.Load()
	if objects.Running[candidate.Tool()] {
		return result, nil
	}
	// An object that is broken already must still be able to lose a finalizer, or get its status.
	old := request.Member("oldObject")
	if old != nil && stored.NewObject(resource, &unstructured.Unstructured{Object: old}).Digest == candidate.Digest {
		return result, nil
	}

	c := objectCompiler{l.options.Cluster, l.options.Settings, objects.files}
	needed, ok := c.neededBy(ctx, candidate, objects)
	if !ok {
		return result, nil
	}
	set, err := c.compileGroup(append(needed, candidate))
	if err != nil {
		result.Findings = []policies.Finding{{Message: withoutAddress(err, candidate.Address()), Action: policies.Deny}}
		return result, nil
	}
	for _, notice := range set.Notices.Unenforced() {
		if notice.File == candidate.Address() {
			result.Findings = append(result.Findings, policies.Finding{Message: "not enforced: " + notice.Message, Action: policies.Deny})
		}
	}
	return result, nil
}

// interdependent are the API groups whose objects can break each other. ConfigMaps share one tree of Rego,
// two mutators that disagree about a schema stop both, and so do ExpansionTemplates that form a cycle.
var interdependent = []string{corev1.GroupName, stored.MutatorsGroup, stored.ExpansionsGroup}

// neededBy gives the objects that one is compiled with, or false if it cannot be judged now and its status must tell.
// A template is judged without its constraints, or no parameter could ever be renamed.
func (c objectCompiler) neededBy(ctx context.Context, candidate *stored.Object, objects *Objects) ([]*stored.Object, bool) {
	switch {
	case candidate.IsConstraint():
		// The template may have been written a moment ago, by the same kubectl apply.
		template, err := c.source.Template(ctx, candidate)
		return []*stored.Object{template}, err == nil && c.check(template) == nil
	case slices.Contains(interdependent, candidate.Resource.Group):
		return slices.DeleteFunc(inOrder(objects.serving), func(o *stored.Object) bool {
			return o.Resource.Group != candidate.Resource.Group || o.Address() == candidate.Address()
		}), true
	}
	return nil, true
}
