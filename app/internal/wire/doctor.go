package wire

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/runner"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/plan"
)

var applyVerbs = []string{"get", "list", "create", "patch", "delete"}

func rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// environmentChecks try each cluster that environments go to, and each blueprint.
func (p *Previews) environmentChecks(ctx context.Context, environments *preview.Manager) ([]doctor.Check, error) {
	checks := p.clusterChecks(ctx, "")
	for _, name := range slices.Sorted(maps.Keys(p.process.Config.Clusters)) {
		for _, check := range p.clusterChecks(ctx, name) {
			check.Name = "cluster " + name + ": " + check.Name
			checks = append(checks, check)
		}
	}

	for _, name := range slices.Sorted(maps.Keys(p.process.Config.AllBlueprints())) {
		check := doctor.Check{Name: "blueprint " + name}
		if name == "" {
			check.Name = "default blueprint"
		}
		check.Run = func(ctx context.Context) (string, error) { return environments.Diagnose(ctx, name) }
		checks = append(checks, check)
	}
	return checks, nil
}

func (p *Previews) clusterChecks(ctx context.Context, name string) []doctor.Check {
	client, err := p.connections.cluster(ctx, name)
	if err != nil {
		return []doctor.Check{{Name: "apiserver", Run: func(context.Context) (string, error) { return "", err }}}
	}

	settings := p.process.Config
	checks := doctor.Permitted(client, "", rule("", "namespaces", applyVerbs...))
	if name == "" {
		records := rule("", "secrets", "get", "list", "create", "update", "delete")
		checks = append(checks, doctor.Permitted(client, settings.Name.SystemNamespace(), records)...)
	}

	if settings.NamespaceRole != "" {
		// The other permissions come with each namespace, so they cannot be asked about before there is one.
		bind := rule(rbacv1.GroupName, "clusterroles", "bind")
		bind.ResourceNames = []string{settings.NamespaceRole}
		return append(checks, doctor.Permitted(client, "", rule(rbacv1.GroupName, "rolebindings", "create"), bind)...)
	}
	return append(checks, doctor.Check{Name: "environments' objects", Run: func(ctx context.Context) (string, error) {
		return diagnoseKinds(ctx, client, p.kindsIn(name))
	}})
}

// kindsIn picks the kinds that the blueprints of one cluster may have Postern write.
func (p *Previews) kindsIn(cluster string) func(schema.GroupKind) bool {
	var named []string
	for _, blueprint := range p.process.Config.AllBlueprints() {
		if blueprint.Cluster != cluster {
			continue
		}
		named = append(named, blueprint.AllowedKinds...)
		for _, extra := range blueprint.PlanOptions(plan.Variables{}).Extra {
			named = append(named, fmt.Sprint(extra.Content["kind"]))
		}
	}
	return func(kind schema.GroupKind) bool {
		return slices.Contains(plan.DefaultKinds(), kind) || slices.Contains(named, kind.Kind) || slices.Contains(named, kind.String())
	}
}

// diagnoseKinds asks whether each wanted kind that the cluster serves may be written, and whether events may be read.
func diagnoseKinds(ctx context.Context, client *kubeclient.Client, wanted func(schema.GroupKind) bool) (string, error) {
	discovery, err := client.Discover(ctx)
	if err != nil {
		return "", err
	}
	rules := []rbacv1.PolicyRule{rule("", "events", "list")}
	for _, served := range discovery.Resources {
		if served.Preferred && wanted(served.GroupVersionKind().GroupKind()) {
			rules = append(rules, rule(served.Group, served.Plural, applyVerbs...))
		}
	}

	err = apply.Each(doctor.Permitted(client, "", rules...), func(_ int, check doctor.Check) error {
		if _, err := check.Run(ctx); err != nil {
			return fmt.Errorf("%s: %w", check.Name, err)
		}
		return nil
	})
	return fmt.Sprintf("%d kinds may be written and events listed, in any namespace", len(rules)-1), err
}

// forgeChecks try each forge's webhook secret, and each repository that a blueprint names.
func (p *Previews) forgeChecks(clients map[string]*forge.Client) (checks []doctor.Check) {
	settings := p.process.Config
	for _, name := range slices.Sorted(maps.Keys(settings.Forges)) {
		ref := settings.Forges[name].Secret
		checks = append(checks, doctor.Check{Name: "webhook secret of forge " + name, Run: func(ctx context.Context) (string, error) {
			if ref.IsZero() {
				return "there is none, so only the sweep finds pull requests", nil
			}
			_, err := p.process.Secrets.Values(ctx, ref)
			return "read from " + ref.String(), err
		}})
	}

	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(settings.Blueprints)) {
		blueprint := settings.Blueprints[name]
		title := blueprint.Repo + " on forge " + blueprint.Forge
		if blueprint.Forge == "" || seen[title] {
			continue
		}
		seen[title] = true
		checks = append(checks, doctor.Check{Name: title, Run: func(ctx context.Context) (string, error) {
			login, open, err := clients[blueprint.Forge].Probe(ctx, blueprint.Repo)
			return fmt.Sprintf("signed in as %s; open pull requests: %d", login, open), err
		}})
	}
	return checks
}

func runnerChecks(pool runner.Pool) (checks []doctor.Check) {
	for _, namespace := range pool.Runners.Namespaces() {
		checks = append(checks, doctor.Permitted(pool.Client, namespace, runner.Rules()...)...)
	}
	for _, name := range pool.Runners.Names() {
		checks = append(checks, doctor.Check{Name: "runner " + name, Run: func(ctx context.Context) (string, error) {
			return "its pod would be admitted to " + pool.Runners[name].Namespace, pool.DryRun(ctx, name)
		}})
	}
	return checks
}

// diagnoseRights asks for what the webhooks need of the cluster during a review, besides the inventory.
func (a *Admission) diagnoseRights(ctx context.Context, client *kubeclient.Client) error {
	if !a.process.serves("mutate", "validate") {
		return nil
	}
	evaluator, err := a.OfflineEvaluator(ctx)
	if err != nil {
		return err
	}

	var errs []error
	asked := map[string]bool{}
	for _, binding := range evaluator.Bindings(ctx) {
		for _, check := range doctor.Permitted(client, "", rightsOf(binding)...) {
			if asked[check.Name] {
				continue
			}
			asked[check.Name] = true
			if _, err := check.Run(ctx); err != nil {
				errs = append(errs, fmt.Errorf("%s: %s: %w", binding.Name, check.Name, err))
			}
		}
	}
	return errors.Join(errs...)
}

func rightsOf(binding admission.Binding) (rules []rbacv1.PolicyRule) {
	for _, parent := range binding.Parents {
		rules = append(rules, rule(parent.Group, parent.Resource, "get"))
	}
	if binding.Authorizes {
		rules = append(rules, rule("authorization.k8s.io", "subjectaccessreviews", "create"))
	}
	return rules
}
