package kyvernotest

import (
	"context"
	"encoding/json"
	"path"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/kyverno"
)

// A verdict is what every policy made of one object.
type verdict struct {
	given, patched map[string]any
	// outcomes are by the policy's name, without its namespace.
	outcomes map[string][]kyverno.Outcome
}

// judge takes an object through the mutators and then the validators.
func (f *fixture) judge(ctx context.Context, given map[string]any) (verdict, error) {
	v := verdict{given: given, patched: given, outcomes: map[string][]kyverno.Outcome{}}
	for _, phase := range []policies.Phase{policies.Mutate, policies.Validate} {
		for _, policy := range f.set.Policies {
			if programOf(policy, phase) == nil {
				continue
			}
			name := path.Base(policy.Name)
			request, err := f.request(ctx, v.patched, f.values.of(name, object.String(given, "metadata", "name")))
			if err != nil {
				return v, err
			}
			for _, outcome := range outcomesOf(ctx, policy, phase, request) {
				v.outcomes[name] = append(v.outcomes[name], outcome)
				if outcome.Object != nil {
					v.patched = outcome.Object
				}
			}
		}
	}
	return v, nil
}

func programOf(policy *policies.Policy, phase policies.Phase) policies.Program {
	if phase == policies.Mutate {
		return policy.Mutator
	}
	return policy.Validator
}

// warn is the status of a failure that Kyverno does not score.
const warn kyverno.Status = "warn"

func outcomesOf(ctx context.Context, policy *policies.Policy, phase policies.Phase, request *policies.Request) []kyverno.Outcome {
	program, isKyvernos := programOf(policy, phase).(*kyverno.Program)
	if !isKyvernos {
		return foreignOutcomes(ctx, policy, phase, request)
	}
	outcomes := program.Judge(ctx, request)
	for i := range outcomes {
		if program.Unscored && outcomes[i].Status == kyverno.Fail {
			outcomes[i].Status = warn
		}
	}
	return outcomes
}

// foreignOutcomes is for a policy in another dialect, such as a ValidatingAdmissionPolicy.
func foreignOutcomes(ctx context.Context, policy *policies.Policy, phase policies.Phase, request *policies.Request) []kyverno.Outcome {
	matcher, _ := match.Compile(policy.Rules...) // compiled once already, when the policy was loaded
	matches, err := matcher.Matches(&request.Attributes)
	if err == nil && (!matches || policy.Skip != nil && policy.Skip(phase, request) != "") {
		return nil
	}
	result, err := policy.Run(ctx, phase, request)
	switch {
	case err != nil:
		return []kyverno.Outcome{{Status: kyverno.Error, Finding: policies.Finding{Message: err.Error()}}}
	case len(result.Findings) > 0:
		return []kyverno.Outcome{{Status: kyverno.Fail, Finding: result.Findings[0]}}
	}
	return []kyverno.Outcome{{Status: kyverno.Pass, Object: result.Object}}
}

// request is a CREATE of the object. Values may set the operation, and fields below request.object and request.oldObject.
func (f *fixture) request(ctx context.Context, given, values map[string]any) (*policies.Request, error) {
	u := unstructured.Unstructured{Object: given}
	fields := map[string]any{
		"operation": match.Create, "name": u.GetName(), "namespace": u.GetNamespace(), "userInfo": f.user.UserInfo,
		"kind": metav1.GroupVersionKind(u.GroupVersionKind()), "object": object.Copy(given),
	}
	fields["resource"], fields["subResource"] = f.resourceOf(u.GroupVersionKind())
	switch operation := values["request.operation"]; operation {
	case match.Update:
		fields["operation"], fields["oldObject"] = operation, object.Copy(given)
	case match.Delete:
		fields["operation"], fields["oldObject"], fields["object"] = operation, fields["object"], nil
	}
	review := map[string]any{"request": fields}
	for key, value := range values {
		if strings.HasPrefix(key, "request.object.") || strings.HasPrefix(key, "request.oldObject.") {
			_ = unstructured.SetNestedField(review, value, strings.Split(key, ".")...) // a request without that object keeps none
		}
	}

	body, err := json.Marshal(review)
	if err != nil {
		return nil, err
	}
	request, err := policies.ParseReview(body)
	if err != nil {
		return nil, err
	}
	request.Point, request.Now, request.DryRun = policies.AtCheck, time.Now(), true
	request.SetCluster(ctx, f.cluster)
	return request, nil
}

func (f *fixture) resourceOf(kind schema.GroupVersionKind) (resource metav1.GroupVersionResource, subresource string) {
	for _, s := range f.values.Subresources {
		if own := s.Subresource; kind == (schema.GroupVersionKind{Group: own.Group, Version: own.Version, Kind: own.Kind}) {
			parent := s.ParentResource
			return metav1.GroupVersionResource{Group: parent.Group, Version: parent.Version, Resource: parent.Name}, path.Base(own.Name)
		}
	}
	return metav1.GroupVersionResource{Group: kind.Group, Version: kind.Version, Resource: f.kinds.Find(kind.GroupKind()).Plural}, ""
}
