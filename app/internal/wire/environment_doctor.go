package wire

import (
	"context"
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/plan"
)

// environmentDiagnostics tries the records, each cluster that environments go to, and each blueprint.
func (r *Runtime) environmentDiagnostics(ctx context.Context) []doctor.Check {
	var checks []doctor.Check
	for _, name := range append([]string{""}, slices.Sorted(maps.Keys(r.Config.Clusters))...) {
		for _, check := range r.clusterDiagnostics(ctx, name) {
			if name != "" {
				check.Name = "cluster " + name + ": " + check.Name
			}
			checks = append(checks, check)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Config.AllBlueprints())) {
		check := doctor.Check{Name: "blueprint " + name, Run: func(ctx context.Context) (string, error) {
			environments, err := r.Environments(ctx)
			if err != nil {
				return "", err
			}
			return environments.Diagnose(ctx, name)
		}}
		if name == "" {
			check.Name = "default blueprint"
		}
		checks = append(checks, check)
	}
	return checks
}

func (r *Runtime) clusterDiagnostics(ctx context.Context, name string) []doctor.Check {
	client, err := r.namedCluster(ctx, name)
	if err != nil {
		return []doctor.Check{{Name: "apiserver", Run: func(context.Context) (string, error) { return "", err }}}
	}
	checks := []doctor.Check{doctor.Permitted(client, doctor.Permission{Verbs: []string{"get", "list", "create", "patch", "delete"}, Resource: "namespaces"})}
	if name == "" {
		checks = append(checks, doctor.Permitted(client, doctor.Permission{
			Verbs: []string{"get", "list", "create", "update", "delete"}, Resource: "secrets", Namespace: r.Config.Name.SystemNamespace(),
		}))
	}
	if role := r.Config.NamespaceRole; role != "" {
		// The other rights come with each namespace, so they cannot be asked about before there is one.
		return append(checks,
			doctor.Permitted(client, doctor.Permission{Verbs: []string{"create"}, Group: rbacv1.GroupName, Resource: "rolebindings"}),
			doctor.Permitted(client, doctor.Permission{Verbs: []string{"bind"}, Group: rbacv1.GroupName, Resource: "clusterroles", Name: role}))
	}
	return append(checks, doctor.Check{Name: "environments' objects", Run: func(ctx context.Context) (string, error) {
		return diagnoseKinds(ctx, client, r.kindsIn(name))
	}})
}

// kindsIn picks the kinds that the blueprints of one cluster may have Postern write.
func (r *Runtime) kindsIn(cluster string) func(schema.GroupKind) bool {
	var named []string
	for _, recipe := range r.Config.AllBlueprints() {
		if recipe.Cluster != cluster {
			continue
		}
		named = append(named, recipe.AllowedKinds...)
		for _, extra := range recipe.PlanOptions(plan.Variables{}).Extra {
			named = append(named, fmt.Sprint(extra.Content["kind"]))
		}
	}
	return func(kind schema.GroupKind) bool {
		return slices.Contains(plan.DefaultKinds(), kind) || slices.Contains(named, kind.Kind) || slices.Contains(named, kind.String())
	}
}

// diagnoseKinds asks about each wanted kind that the cluster serves, and about what explains a status.
func diagnoseKinds(ctx context.Context, client *kubeclient.Client, wanted func(schema.GroupKind) bool) (string, error) {
	discovery, err := client.Discover(ctx)
	if err != nil {
		return "", err
	}
	permissions := []doctor.Permission{{Verbs: []string{"list"}, Resource: "events"}}
	for _, served := range discovery.Resources {
		if served.Preferred && wanted(served.GroupVersionKind().GroupKind()) {
			permissions = append(permissions, doctor.Permission{Verbs: []string{"get", "list", "create", "patch", "delete"}, Group: served.Group, Resource: served.Plural})
		}
	}
	err = apply.Each(permissions, func(_ int, permission doctor.Permission) error {
		check := doctor.Permitted(client, permission)
		if _, err := check.Run(ctx); err != nil {
			return fmt.Errorf("%s: %w", check.Name, err)
		}
		return nil
	})
	return fmt.Sprintf("%d kinds may be written and events listed, in any namespace", len(permissions)-1), err
}
