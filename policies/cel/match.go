package cel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/policies"
)

// A Match is compiled matchConstraints or matchResources. With no resource rules it covers every resource.
type Match struct {
	included, excluded []admissionv1.NamedRuleWithOperations
	exact              bool
	namespaces         labels.Selector
	objects            labels.Selector
}

var everything = &Match{namespaces: labels.Everything(), objects: labels.Everything()}

// Match compiles match constraints, which may be nil.
func (c *Compiler) Match(field string, spec *admissionv1.MatchResources) *Match {
	if spec == nil {
		return everything
	}
	policy := *cmp.Or(spec.MatchPolicy, new(admissionv1.Equivalent))
	if policy != admissionv1.Exact && policy != admissionv1.Equivalent {
		c.Errorf(field+".matchPolicy", "%q is not Exact or Equivalent", policy)
	}
	c.checkRules(field+".resourceRules", spec.ResourceRules)
	c.checkRules(field+".excludeResourceRules", spec.ExcludeResourceRules)
	return &Match{
		included:   spec.ResourceRules,
		excluded:   spec.ExcludeResourceRules,
		exact:      policy == admissionv1.Exact,
		namespaces: c.Selector(field+".namespaceSelector", spec.NamespaceSelector),
		objects:    c.Selector(field+".objectSelector", spec.ObjectSelector),
	}
}

// Selector compiles a label selector. A nil one selects everything.
func (c *Compiler) Selector(field string, spec *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(spec, &metav1.LabelSelector{}))
	if err != nil {
		c.Errorf(field, "%v", err)
		return labels.Nothing()
	}
	return selector
}

// checkRules refuses a rule that no request could pass.
func (c *Compiler) checkRules(field string, rules []admissionv1.NamedRuleWithOperations) {
	for i, rule := range rules {
		if len(rule.APIGroups) == 0 || len(rule.APIVersions) == 0 || len(rule.Resources) == 0 || len(rule.Operations) == 0 {
			c.Errorf(fmt.Sprintf("%s[%d]", field, i), "a rule needs apiGroups, apiVersions, resources and operations")
			continue
		}
		if _, err := match.Compile(routes(rule, false)...); err != nil {
			c.Errorf(fmt.Sprintf("%s[%d]", field, i), "%v", err)
		}
	}
}

// Rules are for [policies.Policy]: they route requests and give the webhook's rules. They cover more than the match does.
func (m *Match) Rules() match.Rules {
	var rules match.Rules
	for _, rule := range m.included {
		rules = append(rules, routes(rule, !m.exact)...)
	}
	return rules
}

// routes makes one rule for each subresource, since a match.Rule pairs every resource with every subresource.
func routes(rule admissionv1.NamedRuleWithOperations, equivalent bool) match.Rules {
	route := match.Rule{Groups: rule.APIGroups, Versions: rule.APIVersions, Equivalent: equivalent}
	for _, operation := range rule.Operations {
		route.Operations = append(route.Operations, string(operation))
	}
	if rule.Scope != nil && *rule.Scope != admissionv1.AllScopes {
		route.Scope = string(*rule.Scope)
	}
	parents := map[string][]string{}
	for _, path := range rule.Resources {
		resource, subresource, _ := strings.Cut(path, "/")
		parents[subresource] = append(parents[subresource], resource)
	}
	var rules match.Rules
	for _, subresource := range slices.Sorted(maps.Keys(parents)) {
		route.Resources, route.Subresources = parents[subresource], []string{subresource}
		rules = append(rules, route)
	}
	return rules
}

// ReadsNamespace reports whether the match needs the labels of the object's Namespace.
func (m *Match) ReadsNamespace() bool { return !m.namespaces.Empty() }

// Miss names the field that leaves a request out, or returns "". It fails, with "", if only the namespace's labels
// are left to test and cannot be read. So a policy's Skip can return the name, and its program the error.
func (m *Match) Miss(request *policies.Request) (string, error) {
	switch {
	case len(m.included) > 0 && !m.anyCovers(m.included, request):
		return "resourceRules", nil
	case m.anyCovers(m.excluded, request):
		return "excludeResourceRules", nil
	case !m.objects.Empty() && !m.selects(request.Object) && !m.selects(request.OldObject):
		return "objectSelector", nil
	case m.namespaces.Empty() || request.Namespace == "" && !request.IsNamespace():
		return "", nil
	}
	set, err := namespaceLabels(request)
	if err != nil || m.namespaces.Matches(labels.Set(set)) {
		return "", err
	}
	return "namespaceSelector", nil
}

func (m *Match) selects(object *match.Object) bool {
	return object != nil && m.objects.Matches(labels.Set(object.Labels))
}

func namespaceLabels(request *policies.Request) (map[string]string, error) {
	if own := cmp.Or(request.Object, request.OldObject); request.IsNamespace() && own != nil {
		return own.Labels, nil
	}
	if request.NamespaceLabels == nil {
		return nil, policies.ErrNoCluster
	}
	return request.NamespaceLabels()
}

func (m *Match) anyCovers(rules []admissionv1.NamedRuleWithOperations, request *policies.Request) bool {
	for i := range rules {
		rule := &rules[i]
		asRequested := covers(rule, request, request.RequestedResource) && lists(rule.APIVersions, request.RequestedResource.Version)
		if asRequested || !m.exact && covers(rule, request, request.Resource) && hasEquivalent(rule, request.Resource) {
			return true
		}
	}
	return false
}

// hasEquivalent reports whether the resource is served in one of a rule's versions. A custom resource is taken to be.
func hasEquivalent(rule *admissionv1.NamedRuleWithOperations, resource schema.GroupVersionResource) bool {
	if lists(rule.APIVersions, resource.Version) || !kinds.IsBuiltinGroup(resource.Group) {
		return true
	}
	return slices.ContainsFunc(kinds.All(), func(kind kinds.Kind) bool {
		return kind.Group == resource.Group && kind.Plural == resource.Resource && slices.Contains(rule.APIVersions, kind.Version)
	})
}

// covers tests all but the version.
func covers(rule *admissionv1.NamedRuleWithOperations, request *policies.Request, resource schema.GroupVersionResource) bool {
	scope := admissionv1.NamespacedScope
	if request.Namespace == "" || request.IsNamespace() {
		scope = admissionv1.ClusterScope
	}
	coversPath := func(path string) bool {
		parent, subresource, _ := strings.Cut(path, "/")
		return (parent == match.Any || parent == resource.Resource) && (subresource == match.Any || subresource == request.Subresource)
	}
	return lists(rule.APIGroups, resource.Group) && slices.ContainsFunc(rule.Resources, coversPath) &&
		(request.Operation == "" || lists(rule.Operations, admissionv1.OperationType(request.Operation))) &&
		(rule.Scope == nil || *rule.Scope == admissionv1.AllScopes || *rule.Scope == scope) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, request.Name))
}

func lists[T ~string](list []T, value T) bool {
	return slices.Contains(list, value) || slices.Contains(list, match.Any)
}
