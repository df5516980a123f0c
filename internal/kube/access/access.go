// Package access asks the apiserver what Postern itself may do. It has one function, [Allowed].
package access

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"

	"postern.dev/postern/kubeclient"
)

var selfReviews = kubeclient.Resource{
	Group: authorizationv1.GroupName, Version: "v1", Kind: "SelfSubjectAccessReview", Plural: "selfsubjectaccessreviews",
}

// Allowed reports whether the client may make a call, as `kubectl auth can-i` does.
func Allowed(ctx context.Context, client *kubeclient.Client, call authorizationv1.ResourceAttributes) (bool, error) {
	question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &call}}
	review, err := kubeclient.For[*authorizationv1.SelfSubjectAccessReview](client, selfReviews).Create(ctx, question)
	if err != nil {
		return false, err
	}
	return review.Status.Allowed, nil
}
