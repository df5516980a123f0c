package policies

import (
	"context"
	"encoding/json"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// An Authorizer is a [Cluster] that can also say what a user may do.
type Authorizer interface {
	Authorize(context.Context, authorizationv1.SubjectAccessReviewSpec) (authorizationv1.SubjectAccessReviewStatus, error)
}

type accessKey string

// Authorize asks the cluster whether a user may do something. One request asks each question once.
func (r *Request) Authorize(
	ctx context.Context, question authorizationv1.SubjectAccessReviewSpec,
) (answer authorizationv1.SubjectAccessReviewStatus, err error) {
	if r.cluster == nil {
		return answer, ErrNoCluster
	}
	authorizer, ok := r.cluster.cluster.(Authorizer)
	if !ok {
		return answer, ErrNoCluster
	}
	key, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	return Convert(&r.cluster.done, accessKey(key), func() (authorizationv1.SubjectAccessReviewStatus, error) {
		return authorizer.Authorize(ctx, question)
	})
}
