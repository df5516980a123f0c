package blueprint

import (
	"maps"

	rbacv1 "k8s.io/api/rbac/v1"

	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

// guardName is the name of each namespace's quota, limit range and network policy.
const guardName = "postern"

// SourceOptions says how to read the environment's manifests.
func (b Blueprint) SourceOptions(variables plan.Variables) source.Options {
	return source.Options{
		Exclude: b.Exclude, Folder: b.Path, Variables: variables, Helm: b.Helm,
		MaxObjects: plan.MaxObjects, MaxValues: source.MaxValues,
	}
}

// NeedsFiles is false of a blueprint that deploys a published chart with no files of values.
func (b Blueprint) NeedsFiles() bool { return !b.Helm.IsPublished() || len(b.Helm.ValuesFiles) > 0 }

// PlanOptions says how to plan the environment. Labels is a new map, for the
// caller to add to; Scope, Shared and SharedNamespace are the caller's to set.
func (b Blueprint) PlanOptions(variables plan.Variables) plan.Options {
	options := plan.Options{
		Namespace:        variables.Values["namespace"],
		Variables:        variables,
		Labels:           map[string]string{},
		Annotations:      b.Annotations,
		NamespaceLabels:  b.NamespaceLabels,
		AllowedKinds:     b.AllowedKinds,
		Drop:             b.Drop,
		Grantable:        b.GrantableRules(),
		Images:           b.Images,
		ImagePullSecrets: b.ImagePullSecrets,
		Patches:          b.Patches,
		Host:             b.URL.Host,
		Expose:           b.URL.Expose,
		Protect:          b.URL.Protect,
		CopiedSecrets:    b.CopySecrets,
	}
	maps.Copy(options.Labels, b.Labels)
	for _, guard := range b.guards() {
		if guard.spec != nil {
			metadata := map[string]any{"name": guardName}
			options.Extra = append(options.Extra, plan.Object{
				Content: map[string]any{"apiVersion": guard.apiVersion, "kind": guard.kind, "metadata": metadata, "spec": guard.spec},
				Origin:  plan.Origin{File: "the blueprint's " + guard.key},
			})
		}
	}
	return options
}

// GrantableRules is what Postern must itself hold to create the environments' Roles.
func (b Blueprint) GrantableRules() []rbacv1.PolicyRule {
	if b.Grantable == nil {
		return plan.DefaultGrantable()
	}
	rules := make([]rbacv1.PolicyRule, len(b.Grantable))
	for i, g := range b.Grantable {
		rules[i] = rbacv1.PolicyRule{APIGroups: g.APIGroups, Resources: g.Resources, Verbs: g.Verbs, ResourceNames: g.ResourceNames}
	}
	return rules
}

// URLRule says where a planned environment's URL comes from.
func (b Blueprint) URLRule(planned *plan.Plan) ready.URLRule {
	u := b.URL
	return ready.URLRule{
		Host: planned.Host, Ingress: u.Ingress, Route: u.Route, Service: u.Service, Output: u.Output,
		Scheme: u.Scheme, Port: u.Port, Path: u.Path,
	}
}

// HasTLS reports whether the blueprint itself puts TLS on the environment's host.
func (u URL) HasTLS() bool {
	return u.Protect != nil && (u.Protect.TLSSecret != "" || len(u.Protect.ParentRefs) > 0) || u.Expose != nil && u.Expose.TLSSecret != ""
}

// at is the URL of a host, as far as it is known before the manifests are read.
func (u URL) at(host string) string {
	return ready.URLRule{Host: host, Scheme: u.Scheme, Port: u.Port, Path: u.Path}.AtHost(u.HasTLS())
}
