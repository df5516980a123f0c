package infra

import (
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/runner"
	"postern.dev/postern/plan"
)

// clusterWide is the key of rights that hold in every namespace.
const clusterWide = ""

// rights are rules by namespace.
type rights map[string][]rbacv1.PolicyRule

func (r rights) add(namespace string, rules ...rbacv1.PolicyRule) {
	r[namespace] = append(r[namespace], rules...)
}

// A grant is a Role or a ClusterRole.
type grant struct {
	Kind      string              `json:"kind"`
	Name      string              `json:"name"`
	Namespace string              `json:"namespace"`
	Rules     []rbacv1.PolicyRule `json:"rules"`
}

// grants always starts with a ClusterRole, to which the user's rules are added.
func (r rights) grants(name string) []grant {
	grants := []grant{{Kind: "ClusterRole", Name: name, Rules: compact(r[clusterWide])}}
	for _, namespace := range slices.Sorted(maps.Keys(r)) {
		if namespace != clusterWide && len(r[namespace]) > 0 {
			grants = append(grants, grant{Kind: "Role", Name: name, Namespace: namespace, Rules: compact(r[namespace])})
		}
	}
	return grants
}

func (d *Spec) deriveRights(shared sharedObjects) error {
	for r, c := range d.derived.Components {
		var needed rights
		switch r {
		case admitter:
			needed = rights(d.module.Capabilities.AdmissionRights())
			// Any policy that is loaded later may select by a namespace's labels.
			needed.add(clusterWide, allow(watching, append(d.inventory(), resources("namespaces")...)...)...)
		case watcher:
			needed = rights(d.module.Capabilities.WatcherRights())
		case provisioner:
			reach, err := d.reach(shared)
			if err != nil {
				return err
			}
			needed = d.provisionerRights(reach)
			d.derived.EnvironmentRole = &grant{Name: d.environmentRole(), Rules: compact(reach.inEnvironments)}
			d.derived.Confinement = d.confinement(c.Subject, reach)
		}
		c.Grants = needed.grants(d.nameOf(r))
	}
	return nil
}

// inventory lists what the policies read.
func (d *Spec) inventory() []schema.GroupResource {
	var read []schema.GroupResource
	for _, need := range admission.Reads(d.module.Bindings) {
		for _, kind := range need {
			read = append(read, resourceOf(kind.GroupKind()))
		}
	}
	return read
}

func (d *Spec) environmentRole() string { return string(d.derived.Name) + "-environment" }

// A reach is where the provisioner writes. Both its rights and the policy that confines them follow from it.
type reach struct {
	inEnvironments []rbacv1.PolicyRule
	// clusterScoped are the resources outside namespaces that a blueprint lets an environment hold.
	clusterScoped    []schema.GroupResource
	runnerNamespaces []string
	shared           sharedObjects
}

func (d *Spec) reach(shared sharedObjects) (reach, error) {
	r := reach{shared: shared, inEnvironments: allow(reading, resources("events pods replicasets.apps")...)}
	for _, kind := range plan.DefaultKinds() {
		r.inEnvironments = append(r.inEnvironments, allow(managing, resourceOf(kind))...)
	}
	for _, recipe := range localBlueprints(d.module.Config) {
		r.allowBlueprint(recipe)
	}
	r.inEnvironments = append(r.inEnvironments, allow(managing, shared.defined...)...)
	if d.derived.Components[provisioner].serves("runs") {
		r.runnerNamespaces = d.module.Config.Runners.Namespaces()
	}
	for _, namespace := range r.runnerNamespaces {
		// A pod can mount any Secret of its namespace, and run as any account there.
		if strings.HasPrefix(namespace, reservedPrefix) || slices.Contains(ownNamespaces(d.derived.Name), namespace) {
			return r, fault.Invalid.Errorf("runners: pods in the namespace %s could use its accounts and Secrets; give the runner a namespace of its own", namespace)
		}
	}
	return r, nil
}

func (r *reach) allowBlueprint(recipe blueprint.Blueprint) {
	// RBAC lets an account grant only what it holds.
	r.inEnvironments = append(r.inEnvironments, recipe.GrantableRules()...)
	var kinds []schema.GroupKind
	for _, extra := range recipe.PlanOptions(plan.Variables{}).Extra {
		kinds = append(kinds, plan.Declaration{Props: extra.Content}.Object().GroupVersionKind().GroupKind())
	}
	for _, pattern := range recipe.AllowedKinds {
		kinds = append(kinds, kindsOf(pattern)...)
	}
	for _, kind := range kinds {
		if builtin, known := match.BuiltinKind(kind.Group, kind.Kind); known && !builtin.Namespaced {
			r.clusterScoped = append(r.clusterScoped, resourceOf(kind))
		} else {
			r.inEnvironments = append(r.inEnvironments, allow(managing, resourceOf(kind))...)
		}
	}
}

// kindsOf reads an entry of allowedKinds. A bare kind that is not built in may be in any group.
func kindsOf(pattern string) []schema.GroupKind {
	kind := schema.ParseGroupKind(pattern)
	if strings.Contains(pattern, ".") {
		return []schema.GroupKind{kind}
	}
	var kinds []schema.GroupKind
	for _, builtin := range match.BuiltinKinds(kind.Kind) {
		kinds = append(kinds, schema.GroupKind{Group: builtin.Group, Kind: builtin.Kind})
	}
	if len(kinds) == 0 {
		return []schema.GroupKind{{Group: rbacv1.APIGroupAll, Kind: kind.Kind}}
	}
	return kinds
}

func (d *Spec) provisionerRights(r reach) rights {
	needed := rights{}
	needed.add(clusterWide, allow(managing, append(resources("namespaces"), r.clusterScoped...)...)...)
	needed.add(clusterWide, allow("create", resources("rolebindings.rbac.authorization.k8s.io")...)...)
	needed.add(clusterWide, rbacv1.PolicyRule{
		APIGroups: []string{rbacv1.GroupName}, Resources: []string{"clusterroles"}, ResourceNames: []string{d.environmentRole()}, Verbs: []string{"bind"},
	})
	needed.add(d.derived.Namespace, allow("get list create update delete", resources("secrets")...)...)
	for _, namespace := range r.runnerNamespaces {
		needed.add(namespace, runner.Rules()...)
	}
	r.shared.addRights(needed, d.derived.Name.RegistryNamespace())

	// Before it writes, it judges the objects as admission would, in a dry run.
	needed.add(clusterWide, allow(reading, d.inventory()...)...)
	for namespace, rules := range d.module.Capabilities.AdmissionRights() {
		needed.add(namespace, readOnly(rules)...)
	}
	return needed
}

// localBlueprints are those for the cluster that Postern is installed in.
func localBlueprints(c *config.Config) []blueprint.Blueprint {
	var recipes []blueprint.Blueprint
	all := c.AllBlueprints()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if recipe := all[name]; recipe.Cluster == "" {
			recipes = append(recipes, recipe)
		}
	}
	return recipes
}
