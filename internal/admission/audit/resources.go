package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

var podKind = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}

// resources finds what some validator could judge, itself or by its Pods,
// each in one version, and says which API groups could not be asked.
func (s Scan) resources(ctx context.Context) (resources []kubeclient.Resource, unread []string, err error) {
	rules := s.rules(ctx)
	matcher, err := match.Compile(rules...)
	if err != nil {
		return nil, nil, err
	}
	discovery, err := s.Kube.Discover(ctx)
	if err != nil {
		return nil, nil, err
	}
	if len(rules) == 0 {
		return nil, nil, fault.Invalid.Errorf("the policies hold no validator that acts in a scan, and a scan does not mutate")
	}

	taken := map[schema.GroupResource]bool{}
	for _, served := range discovery.Resources {
		name := groupResource(served.Resource)
		if !taken[name] && s.wants(served, rules) && judges(matcher, served.Resource) {
			taken[name] = true
			resources = append(resources, served.Resource)
		}
	}
	if err := s.checkKinds(discovery, resources); err != nil {
		return nil, nil, err
	}
	slices.SortFunc(resources, func(a, b kubeclient.Resource) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group))
	})

	for _, down := range discovery.Unavailable {
		if len(s.Kinds) == 0 && slices.ContainsFunc(rules, func(rule match.Rule) bool { return reachesGroup(rule, down.Group) }) {
			unread = append(unread, fmt.Sprintf("%s: its API server is not answering", down))
		}
	}
	return resources, unread, nil
}

// judges reports whether rules could match a resource's objects, or their Pods.
func judges(matcher match.Matcher, resource kubeclient.Resource) bool {
	covers := func(kind schema.GroupVersionKind, plural string) bool {
		return matcher.CoversRoute(&match.Attributes{Operation: match.Create, Kind: kind, Resource: kind.GroupVersion().WithResource(plural)})
	}
	_, isWorkload := object.PodOwner(resource.GroupVersionKind().GroupKind())
	return covers(resource.GroupVersionKind(), resource.Plural) || isWorkload && covers(podKind, "pods")
}

// checkKinds refuses a kind that was asked for and would not be scanned, since its report would look clean.
func (s Scan) checkKinds(discovery kubeclient.Discovery, chosen []kubeclient.Resource) error {
	for _, name := range s.Kinds {
		i := slices.IndexFunc(discovery.Resources, func(served kubeclient.Served) bool { return hasName(served.Resource, name) })
		switch {
		case slices.ContainsFunc(chosen, func(resource kubeclient.Resource) bool { return hasName(resource, name) }):
		case i < 0:
			return fault.Invalid.Errorf("the cluster has no kind %s", name)
		case len(s.Namespaces) > 0 && !discovery.Resources[i].Namespaced:
			return fault.Invalid.Errorf("%s is in no namespace", name)
		default:
			return fault.Invalid.Errorf("no policy judges %s", name)
		}
	}
	return nil
}

// rules are those of the validators that act in a scan. The auditor's rights come from the same bindings.
func (s Scan) rules(ctx context.Context) match.Rules {
	var rules match.Rules
	for _, binding := range s.Evaluator.BindingsAt(ctx, policies.AtScan) {
		if binding.Phase == policies.Validate {
			rules = append(rules, rulesOf(binding)...)
		}
	}
	return rules
}

// rulesOf spells out that a binding with no rules matches everything.
func rulesOf(binding admission.Binding) match.Rules {
	if len(binding.Rules) == 0 {
		return match.Rules{{}}
	}
	return binding.Rules
}

func (s Scan) wants(served kubeclient.Served, rules match.Rules) bool {
	switch {
	case !slices.Contains(served.Verbs, "list"), !slices.Contains(served.Verbs, "create"): // such as metrics, which never pass admission
		return false
	case len(s.Namespaces) > 0 && !served.Namespaced:
		return false
	case len(s.Kinds) > 0:
		return slices.ContainsFunc(s.Kinds, func(name string) bool { return hasName(served.Resource, name) })
	case isReport(served.Resource):
		return slices.ContainsFunc(rules, func(rule match.Rule) bool { return slices.Contains(rule.Kinds, served.Kind) })
	}
	return true
}

// isReport is true of Events and policy reports. A scan that judged its own reports would report on them in turn.
func isReport(resource kubeclient.Resource) bool {
	return resource.Kind == "Event" || resource.Group == "wgpolicyk8s.io" || resource.Group == "openreports.io"
}

func hasName(resource kubeclient.Resource, name string) bool {
	names := []string{resource.Kind, resource.Plural, resource.GroupVersionKind().GroupKind().String(), groupResource(resource).String()}
	return slices.ContainsFunc(names, func(own string) bool { return strings.EqualFold(own, name) })
}

// reachesGroup reports whether a rule could cover a kind of an aggregated API, whose kinds are not built in.
func reachesGroup(rule match.Rule, group string) bool {
	if len(rule.Groups) > 0 && !slices.Contains(rule.Groups, match.Any) {
		return slices.Contains(rule.Groups, group)
	}
	return len(rule.Kinds) == 0 || slices.ContainsFunc(rule.Kinds, func(kind string) bool { return len(kinds.Named(kind)) == 0 })
}

func groupResource(resource kubeclient.Resource) schema.GroupResource {
	return schema.GroupResource{Group: resource.Group, Resource: resource.Plural}
}
