package inventory

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"

	"postern.dev/postern/kubeclient"
)

type (
	accessQuestion = authorizationv1.SubjectAccessReviewSpec
	accessAnswer   = authorizationv1.SubjectAccessReviewStatus
)

var accessReviews = kubeclient.Resource{
	Group: authorizationv1.GroupName, Version: "v1", Kind: "SubjectAccessReview", Plural: "subjectaccessreviews",
}

// Authorize makes a SubjectAccessReview. Its answer is never cached, so a right that is taken away is gone at once.
func (l *Live) Authorize(ctx context.Context, question accessQuestion) (accessAnswer, error) {
	reviews := kubeclient.For[*authorizationv1.SubjectAccessReview](l.Kube, accessReviews)
	review, err := reviews.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: question})
	if err != nil {
		return accessAnswer{}, err
	}
	return review.Status, nil
}

// Authorize asks the cluster.
func (w *Watched) Authorize(ctx context.Context, question accessQuestion) (accessAnswer, error) {
	return w.Live.Authorize(ctx, question)
}
