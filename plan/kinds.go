package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
)

const (
	rbacGroup       = "rbac.authorization.k8s.io"
	networkingGroup = "networking.k8s.io"
	gatewayGroup    = "gateway.networking.k8s.io"
)

// A Scope is where the objects of a kind live.
type Scope int

// The scopes.
const (
	UnknownKind Scope = iota
	Namespaced
	ClusterScoped
)

// ordinaryKinds are those that can do no harm outside their own namespace.
var ordinaryKinds = map[string][]string{
	"":              {"ConfigMap", "PersistentVolumeClaim", "Pod", "ReplicationController", "Secret", "Service", "ServiceAccount"},
	"apps":          {"DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"},
	"autoscaling":   {"HorizontalPodAutoscaler"},
	"batch":         {"CronJob", "Job"},
	"policy":        {"PodDisruptionBudget"},
	gatewayGroup:    {"GRPCRoute", "HTTPRoute", "TLSRoute"},
	networkingGroup: {"Ingress"},
	rbacGroup:       {"Role", "RoleBinding"},
}

// DefaultKinds lists the kinds that every environment may hold.
func DefaultKinds() []schema.GroupKind {
	var all []schema.GroupKind
	for group, names := range ordinaryKinds {
		for _, kind := range names {
			all = append(all, schema.GroupKind{Group: group, Kind: kind})
		}
	}
	slices.SortFunc(all, func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
	return all
}

// offlineScope is the best that can be said of a kind with no cluster to ask.
func offlineScope(gvk schema.GroupVersionKind) Scope {
	kind, builtin := kinds.FindVersion(gvk)
	switch {
	case builtin && kind.Namespaced:
		return Namespaced
	case builtin, gvk.GroupKind() == kinds.KroDefinition, gvk.Group == gatewayGroup && gvk.Kind == "GatewayClass":
		return ClusterScoped
	// No custom resource can be in these.
	case kinds.IsBuiltinVersion(gvk.GroupVersion()), !strings.Contains(gvk.Group, "."), gvk.Group == networkingGroup, gvk.Group == rbacGroup:
		return UnknownKind
	}
	return Namespaced
}

// matchesKind reports whether "Kind" or "Kind.group" stands for a kind.
func matchesKind(pattern string, gvk schema.GroupVersionKind) bool {
	kind, group, qualified := strings.Cut(pattern, ".")
	return strings.EqualFold(kind, gvk.Kind) && (!qualified || group == gvk.Group)
}

// A catalog knows which kinds an environment may hold, and their scopes.
type catalog struct {
	allowed []string
	// lookUp asks the cluster, if there is one. Its answers are kept in scopes.
	lookUp func(schema.GroupVersionKind) (Scope, error)
	scopes map[schema.GroupVersionKind]Scope
	// defined holds the plan's own CRDs and kro definitions, by the kind that each adds.
	defined map[schema.GroupKind]*item
}

func newCatalog(options Options) *catalog {
	return &catalog{
		allowed: options.AllowedKinds, lookUp: options.Scope,
		scopes: map[schema.GroupVersionKind]Scope{}, defined: map[schema.GroupKind]*item{},
	}
}

// admit refuses an object that the environment may not hold, and finds the scope of any other.
func (c *catalog) admit(it *item, copiedSecrets []string) {
	switch {
	case !it.trusted && !c.allows(it.gvk):
		refuseKind(it)
	case it.is("", "Secret") && slices.Contains(copiedSecrets, it.name):
		it.refuse("", "the blueprint copies in a Secret of that name")
	default:
		c.resolve(it)
	}
}

func (c *catalog) allows(gvk schema.GroupVersionKind) bool {
	definer := c.defined[gvk.GroupKind()]
	return slices.Contains(ordinaryKinds[gvk.Group], gvk.Kind) ||
		definer != nil && definer.trusted ||
		slices.ContainsFunc(c.allowed, func(pattern string) bool { return matchesKind(pattern, gvk) })
}

func refuseKind(it *item) {
	offer := offerDrop(it)
	switch offlineScope(it.gvk) {
	case UnknownKind:
		it.invalid("", "Kubernetes has no kind %s in %s%s", it.gvk.Kind, it.gvk.GroupVersion(), offer)
	case ClusterScoped:
		it.refuse("", "the kind %s is cluster-scoped, and not in the blueprint's allowedKinds%s", it.gvk.GroupKind(), offer)
	case Namespaced:
		it.refuse("", "the kind %s is not in the blueprint's allowedKinds%s", it.gvk.GroupKind(), offer)
	}
}

// resolve finds an item's scope. If the plan itself defines its kind, the item waits for that definition.
func (c *catalog) resolve(it *item) {
	if definer := c.defined[it.gvk.GroupKind()]; definer != nil {
		if !slices.Contains(definer.defines.versions, it.gvk.Version) {
			it.invalid("apiVersion", "%s defines only %s", definer.id, strings.Join(definer.defines.versions, ", "))
		}
		it.namespaced = definer.defines.kind.Namespaced
		it.dependsOn = append(it.dependsOn, definer)
		return
	}

	scope, known := c.scopes[it.gvk]
	if c.lookUp == nil {
		scope = offlineScope(it.gvk)
	} else if !known {
		var err error
		if scope, err = c.lookUp(it.gvk); err != nil {
			it.report.add(fmt.Errorf("looking up the kind %s: %w", it.gvk.GroupKind(), err))
			scope = Namespaced // The plan has failed; this only saves asking again.
		}
		c.scopes[it.gvk] = scope
	}

	it.namespaced = scope == Namespaced
	offer := offerDrop(it)
	if scope == UnknownKind && c.lookUp == nil {
		refuseKind(it)
	} else if scope == UnknownKind {
		it.invalid("", "the cluster has no kind %s in %s%s", it.gvk.Kind, it.gvk.GroupVersion(), offer)
	}
}
