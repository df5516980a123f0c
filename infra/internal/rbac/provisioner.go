package rbac

import (
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/audit"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/runner"
	"postern.dev/postern/plan"
)

// SystemPrefix begins the names of the namespaces that Kubernetes reserves for itself.
const SystemPrefix = "kube-"

// A Provisioner describes where the provisioner writes. Both its rights and the policy that confines them follow from it.
type Provisioner struct {
	module           naming.Module
	environmentRules []rbacv1.PolicyRule
	// clusterScoped are the resources outside namespaces that a blueprint lets an environment hold.
	clusterScoped    []schema.GroupResource
	runnerNamespaces []string
	shared           Shared
	// showsAudit is set if the console reads the audit's summary.
	showsAudit bool
	// children are the rights to read what kro makes outside environments.
	children operator.Rights
}

// NewProvisioner reads the blueprints that deploy to the cluster that Postern is installed in.
func NewProvisioner(c *config.Config, shared Shared, runnerNamespaces []string) (*Provisioner, error) {
	for _, namespace := range runnerNamespaces {
		// A pod can mount any Secret of its namespace, and run as any account there.
		if strings.HasPrefix(namespace, SystemPrefix) || slices.Contains(c.Name.OwnNamespaces(), namespace) {
			return nil, fault.Invalid.Errorf(
				"runners: pods in the namespace %s could use its accounts and Secrets; give the runner a namespace of its own", namespace)
		}
	}

	p := &Provisioner{module: c.Name, shared: shared, runnerNamespaces: runnerNamespaces, showsAudit: c.Audit.Interval.Duration > 0}
	p.children = operator.Rights{}
	p.allowInEnvironments(reading, resources("events pods replicasets.apps")...)
	p.allowInEnvironments("get", resources("pods/log")...)
	p.allowInEnvironments(managing, resources("endpointslices.discovery.k8s.io")...) // one leads to the waiting page
	p.allowInEnvironments(managing, shared.defined...)
	for _, kind := range plan.DefaultKinds() {
		p.allowInEnvironments(managing, resourceOf(kind))
	}
	blueprints := c.AllBlueprints()
	for _, name := range slices.Sorted(maps.Keys(blueprints)) {
		if blueprints[name].Cluster == "" {
			p.allowBlueprint(blueprints[name])
			allowChildren(p.children, blueprints[name], shared.ByBlueprint[name])
		}
	}
	return p, nil
}

func (p *Provisioner) allowInEnvironments(verbs string, resources ...schema.GroupResource) {
	p.environmentRules = append(p.environmentRules, allow(verbs, resources...)...)
}

func (p *Provisioner) allowBlueprint(b blueprint.Blueprint) {
	// RBAC lets an account grant only what it holds.
	p.environmentRules = append(p.environmentRules, b.GrantableRules()...)

	var written []schema.GroupKind
	for _, extra := range b.PlanOptions(plan.Variables{}).Extra {
		written = append(written, plan.Declaration{Props: extra.Content}.Object().GroupVersionKind().GroupKind())
	}
	for _, pattern := range b.AllowedKinds {
		written = append(written, kindsOf(pattern)...)
	}
	for _, kind := range written {
		if builtin, known := kinds.Find(kind.Group, kind.Kind); known && !builtin.Namespaced {
			p.clusterScoped = append(p.clusterScoped, resourceOf(kind))
		} else {
			p.allowInEnvironments(managing, resourceOf(kind))
		}
	}
}

// kindsOf reads an entry of allowedKinds. A bare kind that is not built in may be in any group.
func kindsOf(pattern string) []schema.GroupKind {
	if strings.Contains(pattern, ".") {
		return []schema.GroupKind{schema.ParseGroupKind(pattern)}
	}
	var found []schema.GroupKind
	for _, builtin := range kinds.Named(pattern) {
		found = append(found, builtin.GroupKind())
	}
	if len(found) == 0 {
		return []schema.GroupKind{{Group: rbacv1.APIGroupAll, Kind: pattern}}
	}
	return found
}

// EnvironmentRole is the ClusterRole that the provisioner binds to itself in each environment's namespace.
func (p *Provisioner) EnvironmentRole() Role {
	return Role{Name: string(p.module) + "-environment", Rules: compact(p.environmentRules)}
}

// Rights gives what the provisioner may do outside its environments.
func (p *Provisioner) Rights(bindings []admission.Binding, capabilities *operator.Module) operator.Rights {
	// Before it writes, it checks the objects as admission would, in a dry run.
	rights := operator.Rights{}
	for namespace, rules := range capabilities.AdmissionRights() {
		rights[namespace] = readOnly(rules)
	}
	rights.Add(clusterWide, allow(reading, inventoryResources(bindings)...)...)

	rights.Add(clusterWide, allow(managing, append(resources("namespaces"), p.clusterScoped...)...)...)
	rights.Add(clusterWide, allow("create", resources("rolebindings.rbac.authorization.k8s.io")...)...)
	rights[clusterWide] = slices.Insert(rights[clusterWide], 0, rbacv1.PolicyRule{
		APIGroups: []string{rbacv1.GroupName}, Resources: []string{"clusterroles"},
		ResourceNames: []string{p.EnvironmentRole().Name}, Verbs: []string{"bind"},
	})
	rights.Add(p.module.SystemNamespace(), allow("get list create update delete", resources("secrets")...)...)
	if p.showsAudit {
		rights.Add(p.module.SystemNamespace(), rbacv1.PolicyRule{
			APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{audit.ConfigMapName}, Verbs: []string{"get"},
		})
	}
	for _, namespace := range p.runnerNamespaces {
		rights.Add(namespace, runner.Rules()...)
	}
	for namespace, rules := range p.children {
		rights.Add(namespace, rules...)
	}
	p.shared.addRights(rights, p.module.RegistryNamespace())
	return rights
}
