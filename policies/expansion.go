package policies

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/match"
)

// An Expansion is an object that the judged one will cause to exist, as a Deployment does a Pod. The chain takes it through
// both phases, with the policies that have SeesExpansions, and counts their findings against the judged object.
type Expansion struct {
	Object map[string]any
	// Field is where in the judged object its template is.
	Field string
	// Prefix goes before each message.
	Prefix string
	// Action, if set, replaces that of each finding, even with a stricter one.
	Action Action
}

// ForGenerated derives the request for an object that was made from this one's. The operation may be empty.
// Its review names no user, since a controller will make the real request. The caller releases it.
func (r *Request) ForGenerated(ctx context.Context, operation string, object map[string]any) (*Request, error) {
	u := unstructured.Unstructured{Object: object}
	request := map[string]any{
		"uid": "", "operation": operation, "name": u.GetName(), "userInfo": struct{}{},
		"kind": metav1.GroupVersionKind(u.GroupVersionKind()), "resource": metav1.GroupVersionResource{},
		"object": object, "oldObject": nil, "options": nil,
	}
	if operation == match.Delete {
		request["object"], request["oldObject"] = nil, object
	}
	if namespace := u.GetNamespace(); namespace != "" {
		request["namespace"] = namespace
	}
	body, err := json.Marshal(map[string]any{"request": request})
	if err != nil {
		return nil, err
	}
	generated, err := ParseReview(body)
	if err != nil {
		return nil, err
	}

	generated.UID, generated.Username, generated.Point, generated.Now = r.UID, r.Username, r.Point, r.Now
	generated.DryRun, generated.Generated = true, true
	if generated.Namespace == r.Namespace || r.cluster == nil {
		generated.cluster = r.cluster
		generated.SetCluster(ctx, nil)
	} else {
		generated.SetCluster(ctx, r.cluster.cluster)
	}
	return generated, nil
}
