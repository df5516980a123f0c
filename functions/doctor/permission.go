package doctor

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"

	"postern.dev/postern/kubeclient"
)

// A Permission is some verbs on one resource.
type Permission struct {
	Verbs []string
	Group string
	// Resource is a plural, perhaps with a subresource, as in "pods/proxy".
	Resource string
	// Namespace is empty for the whole cluster, and Name for every object.
	Namespace, Name string
}

// Permitted makes a check that asks the apiserver whether the client has a permission.
func Permitted(client *kubeclient.Client, permission Permission) Check {
	return Check{Name: "may use " + permission.subject(), Run: func(ctx context.Context) (string, error) {
		var missing []string
		for _, verb := range permission.Verbs {
			allowed, err := permission.allows(ctx, client, verb)
			if err != nil {
				return "", err
			}
			if !allowed {
				missing = append(missing, verb)
			}
		}
		if len(missing) > 0 {
			return "", fmt.Errorf("RBAC does not allow %s", strings.Join(missing, ", "))
		}
		return strings.Join(permission.Verbs, ", "), nil
	}}
}

func (p Permission) subject() string {
	subject := strings.TrimSuffix(p.Resource+"."+p.Group, ".")
	if p.Name != "" {
		subject += " " + p.Name
	}
	if p.Namespace != "" {
		subject += " in " + p.Namespace
	}
	return subject
}

func (p Permission) allows(ctx context.Context, client *kubeclient.Client, verb string) (bool, error) {
	reviews := kubeclient.For[*authorizationv1.SelfSubjectAccessReview](client, kubeclient.Resource{
		Group: authorizationv1.GroupName, Version: "v1", Kind: "SelfSubjectAccessReview", Plural: "selfsubjectaccessreviews",
	})
	resource, subresource, _ := strings.Cut(p.Resource, "/")
	review, err := reviews.Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: verb, Group: p.Group, Resource: resource, Subresource: subresource, Namespace: p.Namespace, Name: p.Name,
		},
	}})
	return err == nil && review.Status.Allowed, err
}
