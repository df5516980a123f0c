package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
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
	for group, kinds := range ordinaryKinds {
		for _, kind := range kinds {
			all = append(all, schema.GroupKind{Group: group, Kind: kind})
		}
	}
	slices.SortFunc(all, func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
	return all
}

// builtinKinds holds Kubernetes' own groups, by the apiVersions still served.
var builtinKinds = map[string]struct{ namespaced, cluster []string }{
	"v1": {
		slices.Concat(ordinaryKinds[""], []string{"Endpoints", "Event", "LimitRange", "PodTemplate", "ResourceQuota"}),
		[]string{"Namespace", "Node", "PersistentVolume"},
	},
	"admissionregistration.k8s.io/v1": {nil, []string{
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	}},
	"apiextensions.k8s.io/v1":         {nil, []string{"CustomResourceDefinition"}},
	"apiregistration.k8s.io/v1":       {nil, []string{"APIService"}},
	"apps/v1":                         {slices.Concat(ordinaryKinds["apps"], []string{"ControllerRevision"}), nil},
	"autoscaling/v1":                  {ordinaryKinds["autoscaling"], nil},
	"autoscaling/v2":                  {ordinaryKinds["autoscaling"], nil},
	"batch/v1":                        {ordinaryKinds["batch"], nil},
	"coordination.k8s.io/v1":          {[]string{"Lease"}, nil},
	"discovery.k8s.io/v1":             {[]string{"EndpointSlice"}, nil},
	"flowcontrol.apiserver.k8s.io/v1": {nil, []string{"FlowSchema", "PriorityLevelConfiguration"}},
	"networking.k8s.io/v1":            {[]string{"Ingress", "NetworkPolicy"}, []string{"IngressClass", "IPAddress", "ServiceCIDR"}},
	"node.k8s.io/v1":                  {nil, []string{"RuntimeClass"}},
	"policy/v1":                       {ordinaryKinds["policy"], nil},
	"rbac.authorization.k8s.io/v1":    {ordinaryKinds[rbacGroup], []string{"ClusterRole", "ClusterRoleBinding"}},
	"resource.k8s.io/v1":              {[]string{"ResourceClaim", "ResourceClaimTemplate"}, []string{"DeviceClass", "ResourceSlice"}},
	"scheduling.k8s.io/v1":            {nil, []string{"PriorityClass"}},
	"storage.k8s.io/v1":               {[]string{"CSIStorageCapacity"}, []string{"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"}},
}

// tableScope is the best that can be said with no cluster to ask.
func tableScope(gvk schema.GroupVersionKind) (Scope, error) {
	kinds, listed := builtinKinds[gvk.GroupVersion().String()]
	switch {
	case slices.Contains(kinds.namespaced, gvk.Kind):
		return Namespaced, nil
	case slices.Contains(kinds.cluster, gvk.Kind), gvk.GroupKind() == kroDefinition, gvk.Group == gatewayGroup && gvk.Kind == "GatewayClass":
		return ClusterScoped, nil
	case listed, !strings.Contains(gvk.Group, "."), gvk.Group == networkingGroup, gvk.Group == rbacGroup:
		return UnknownKind, nil
	}
	return Namespaced, nil
}

// matchesKind reports whether "Kind" or "Kind.group" stands for a kind.
func matchesKind(pattern string, gvk schema.GroupVersionKind) bool {
	kind, group, qualified := strings.Cut(pattern, ".")
	return strings.EqualFold(kind, gvk.Kind) && (!qualified || group == gvk.Group)
}

// admit refuses an object that the environment may not hold, and finds the scope of any other.
func (p *planner) admit(it *item) {
	switch {
	case !it.trusted && !p.allows(it.gvk):
		p.refuseKind(it)
	case it.is("", "Secret") && slices.Contains(p.CopiedSecrets, it.name):
		p.refuse(it, "", "the blueprint copies in a Secret of that name")
	default:
		p.resolve(it)
	}
}

func (p *planner) allows(gvk schema.GroupVersionKind) bool {
	definer := p.defined[gvk.GroupKind()]
	return slices.Contains(ordinaryKinds[gvk.Group], gvk.Kind) ||
		definer != nil && definer.trusted ||
		slices.ContainsFunc(p.AllowedKinds, func(pattern string) bool { return matchesKind(pattern, gvk) })
}

func (p *planner) refuseKind(it *item) {
	switch scope, _ := tableScope(it.gvk); scope {
	case UnknownKind:
		p.invalid(it, "", "Kubernetes has no kind %s in %s", it.gvk.Kind, it.gvk.GroupVersion())
	case ClusterScoped:
		p.refuse(it, "", "the kind %s is cluster-scoped, and not in the blueprint's allowedKinds", it.gvk.GroupKind())
	case Namespaced:
		p.refuse(it, "", "the kind %s is not in the blueprint's allowedKinds", it.gvk.GroupKind())
	}
}

func (p *planner) resolve(it *item) {
	if definer := p.defined[it.gvk.GroupKind()]; definer != nil {
		if !slices.Contains(definer.defines.versions, it.gvk.Version) {
			p.invalid(it, "apiVersion", "%s defines only %s", definer.id, strings.Join(definer.defines.versions, ", "))
		}
		it.namespaced = definer.defines.namespaced
		it.dependsOn = append(it.dependsOn, definer)
		return
	}
	scope, asked := p.scopes[it.gvk]
	if !asked {
		lookUp := p.Scope
		if lookUp == nil {
			lookUp = tableScope
		}
		var err error
		if scope, err = lookUp(it.gvk); err != nil {
			p.problems = append(p.problems, fmt.Errorf("looking up the kind %s: %w", it.gvk.GroupKind(), err))
			scope = Namespaced // The plan has failed; this only saves asking again.
		}
		p.scopes[it.gvk] = scope
	}
	if scope == UnknownKind && p.Scope == nil {
		p.refuseKind(it)
	} else if scope == UnknownKind {
		p.invalid(it, "", "the cluster has no kind %s in %s", it.gvk.Kind, it.gvk.GroupVersion())
	}
	it.namespaced = scope == Namespaced
}
