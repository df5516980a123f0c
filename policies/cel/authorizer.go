package cel

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/cel-go/common/types/ref"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apiserver/pkg/admission"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/library"
)

// authorizerValue is authorizer or authorizer.requestResource.
func (e *Evaluation) authorizerValue(name string) ref.Val {
	r := e.request
	info := r.UserInfo()
	asker := &user.DefaultInfo{Name: info.Username, UID: info.UID, Groups: info.Groups, Extra: map[string][]string{}}
	for key, values := range info.Extra {
		asker.Extra[key] = values
	}
	if name == admissioncel.AuthorizerVarName {
		return library.NewAuthorizerVal(asker, authorizer.AuthorizerFunc(e.authorize))
	}
	resource := admission.NewAttributesRecord(nil, nil, r.Kind, r.Namespace, r.Name, r.Resource, r.Subresource, "", nil, r.DryRun, asker)
	return library.NewResourceAuthorizerVal(asker, authorizer.AuthorizerFunc(e.authorize), resource)
}

// authorize uses the evaluation's context, since the library passes none with a deadline.
func (e *Evaluation) authorize(_ context.Context, attributes authorizer.Attributes) (authorizer.Decision, string, error) {
	answer, err := e.request.Authorize(e.ctx, accessReview(attributes))
	if err != nil {
		e.failure = fmt.Errorf("ask the authorizer: %w", err)
		return authorizer.DecisionNoOpinion, "", err
	}
	if answer.EvaluationError != "" {
		err = errors.New(answer.EvaluationError)
	}
	if answer.Allowed {
		return authorizer.DecisionAllow, answer.Reason, err
	}
	return authorizer.DecisionNoOpinion, answer.Reason, err
}

func accessReview(a authorizer.Attributes) authorizationv1.SubjectAccessReviewSpec {
	asker := a.GetUser()
	review := authorizationv1.SubjectAccessReviewSpec{
		User: asker.GetName(), UID: asker.GetUID(), Groups: asker.GetGroups(), Extra: map[string]authorizationv1.ExtraValue{},
	}
	for key, values := range asker.GetExtra() {
		review.Extra[key] = values
	}
	if !a.IsResourceRequest() {
		review.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Path: a.GetPath(), Verb: a.GetVerb()}
		return review
	}

	resource := &authorizationv1.ResourceAttributes{
		Verb: a.GetVerb(), Group: a.GetAPIGroup(), Version: a.GetAPIVersion(),
		Resource: a.GetResource(), Subresource: a.GetSubresource(), Namespace: a.GetNamespace(), Name: a.GetName(),
	}
	// A selector that does not parse is left out, which asks about more and so never allows more.
	if required, _ := a.GetLabelSelector(); len(required) > 0 {
		resource.LabelSelector = &authorizationv1.LabelSelectorAttributes{RawSelector: labels.NewSelector().Add(required...).String()}
	}
	if required, _ := a.GetFieldSelector(); len(required) > 0 {
		resource.FieldSelector = &authorizationv1.FieldSelectorAttributes{RawSelector: fieldSelector(required)}
	}
	review.ResourceAttributes = resource
	return review
}

func fieldSelector(required fields.Requirements) string {
	terms := make([]fields.Selector, len(required))
	for i, term := range required {
		terms[i] = fields.OneTermEqualSelector(term.Field, term.Value)
		if term.Operator == selection.NotEquals {
			terms[i] = fields.OneTermNotEqualSelector(term.Field, term.Value)
		}
	}
	return fields.AndSelectors(terms...).String()
}
