package gatekeeper

import (
	"context"
	"errors"
	"fmt"

	"github.com/valyala/fastjson"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
)

type (
	reviewKey              struct{}
	reviewWithNamespaceKey struct{}
)

// review gives a template's input.review: the request, with a DELETE's old object as its object.
func review(request *policies.Request) (*fastjson.Value, error) {
	return policies.Convert(request.Conversions, reviewKey{}, func() (*fastjson.Value, error) {
		whole, err := request.JSON()
		switch {
		case err != nil:
			return nil, err
		case request.Operation != match.Delete:
			return whole.Get("request"), nil
		case request.OldObject == nil:
			return nil, errors.New("a DELETE has no oldObject")
		}
		return policies.WithMember(whole.Get("request"), "object", whole.Get("request", "oldObject")), nil
	})
}

// reviewWithNamespace adds namespaceObject. As in Gatekeeper, it is null for a cluster-scoped object or an unknown namespace.
func reviewWithNamespace(ctx context.Context, request *policies.Request) (*fastjson.Value, error) {
	return policies.Convert(request.Conversions, reviewWithNamespaceKey{}, func() (*fastjson.Value, error) {
		plain, err := review(request)
		if err != nil {
			return nil, err
		}
		var namespace map[string]any
		if !request.IsNamespace() {
			namespace, err = request.NamespaceObject(ctx)
		}
		if err != nil && !errors.Is(err, policies.ErrNoCluster) {
			return nil, fmt.Errorf("read namespace %s: %w", request.Namespace, err)
		}
		encoded, err := policies.EncodeJSON(namespace)
		return policies.WithMember(plain, "namespaceObject", encoded), err
	})
}
