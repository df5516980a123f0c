package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"postern.dev/postern/internal/kube/access"
	"postern.dev/postern/kubeclient"
)

// Permitted makes a check of each resource that the rules name, which asks the apiserver whether
// the client may use it. An empty namespace stands for the whole cluster.
func Permitted(client *kubeclient.Client, namespace string, rules ...rbacv1.PolicyRule) (checks []Check) {
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				target := authorizationv1.ResourceAttributes{Group: group, Namespace: namespace, Name: cmp.Or(rule.ResourceNames...)}
				target.Resource, target.Subresource, _ = strings.Cut(resource, "/")
				checks = append(checks, Check{Name: "may use " + describe(target), Run: func(ctx context.Context) (string, error) {
					return strings.Join(rule.Verbs, ", "), requireVerbs(ctx, client, target, rule.Verbs)
				}})
			}
		}
	}
	return checks
}

// describe names a target as in "deployments/scale.apps web in shop".
func describe(target authorizationv1.ResourceAttributes) string {
	text := strings.TrimSuffix(path.Join(target.Resource, target.Subresource)+"."+target.Group, ".")
	if target.Name != "" {
		text += " " + target.Name
	}
	if target.Namespace != "" {
		text += " in " + target.Namespace
	}
	return text
}

func requireVerbs(ctx context.Context, client *kubeclient.Client, target authorizationv1.ResourceAttributes, verbs []string) error {
	var missing []string
	for _, verb := range verbs {
		target.Verb = verb
		allowed, err := access.Allowed(ctx, client, target)
		if err != nil {
			return err
		}
		if !allowed {
			missing = append(missing, verb)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("RBAC does not allow %s", strings.Join(missing, ", "))
	}
	return nil
}
