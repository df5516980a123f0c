package kyverno

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/kube/kinds"
)

// A template is where some workloads hold their Pod. Kyverno applies a policy on Pods to those workloads too,
// by replacing text in its expressions. Postern replaces the same text, so that the verdicts are the same.
// The zero value stands for the policy as it was written.
type template struct {
	path string
	// rulePrefix starts the name of a ClusterPolicy's generated rule.
	rulePrefix string
	kinds      []kinds.Kind
}

var templates = []template{
	{"spec.template", "autogen-", []kinds.Kind{
		kinds.Must("apps", "DaemonSet"), kinds.Must("apps", "Deployment"), kinds.Must("apps", "ReplicaSet"),
		kinds.Must("apps", "StatefulSet"), kinds.Must("batch", "Job"), kinds.Must("", "ReplicationController"),
	}},
	{"spec.jobTemplate.spec.template", "autogen-cronjob-", []kinds.Kind{kinds.Must("batch", "CronJob")}},
}

// templatesOf narrows the templates to the kinds that a policy wants.
func templatesOf(wants func(kinds.Kind) bool) []template {
	var wanted []template
	for _, t := range templates {
		t.kinds = slices.DeleteFunc(slices.Clone(t.kinds), func(kind kinds.Kind) bool { return !wants(kind) })
		if len(t.kinds) > 0 {
			wanted = append(wanted, t)
		}
	}
	return wanted
}

// rewrite moves what a validation reads of a Pod to the template.
func (t template) rewrite(text string) string {
	return t.move(text, []string{"object.", "oldObject."}, "spec", "metadata")
}

// rewriteCondition is rewrite for a MutatingPolicy, in which names and namespaces stay the workload's own.
func (t template) rewriteCondition(text string) string {
	return t.move(text, []string{"object.", "Object."}, "spec", "metadata.labels", "metadata.annotations")
}

// rewriteConfiguration also nests an apply configuration for a Pod in one for the workload.
func (t template) rewriteConfiguration(text string) string {
	text = t.rewriteCondition(text)
	body, isObject := strings.CutPrefix(strings.TrimSpace(text), "Object{")
	end := closingBrace(body)
	if t.path == "" || !isObject || end <= 0 {
		return text
	}
	opening, typeName := []string{"Object{"}, "Object"
	for field := range strings.SplitSeq(t.path, ".") {
		typeName += "." + field
		opening = append(opening, field+": "+typeName+"{")
	}
	return strings.Join(opening, "") + body[:end] + strings.Repeat("}", len(opening)-1) + body[end:]
}

func (t template) move(text string, roots []string, fields ...string) string {
	if t.path == "" {
		return text
	}
	for _, field := range fields {
		for _, root := range roots {
			text = strings.ReplaceAll(text, root+field, root+t.path+"."+field)
		}
	}
	return text
}

// closingBrace finds the brace that closes one just before text, or gives -1.
func closingBrace(text string) int {
	depth := 1
	for i, char := range text {
		switch char {
		case '{':
			depth++
		case '}':
			depth--
		}
		if depth == 0 {
			return i
		}
	}
	return -1
}

// constraints match the template's workloads.
func (t template) constraints(operations []admissionv1.OperationType) *admissionv1.MatchResources {
	var constraints admissionv1.MatchResources
	for _, kind := range t.kinds {
		var rule admissionv1.NamedRuleWithOperations
		rule.Operations = operations
		rule.Rule = admissionv1.Rule{APIGroups: []string{kind.Group}, APIVersions: []string{kind.Version}, Resources: []string{kind.Plural}}
		constraints.ResourceRules = append(constraints.ResourceRules, rule)
	}
	return &constraints
}

// templates are those that a ValidatingPolicy or a MutatingPolicy is also applied to.
func (s *commonSpec) templates() []template {
	if !matchesEveryPodAlone(s.MatchConstraints) {
		return nil
	}
	chosen := s.Autogen.PodControllers.Controllers
	return templatesOf(func(kind kinds.Kind) bool {
		return kind.Kind != "ReplicationController" && (chosen == nil || slices.Contains(chosen, kind.Plural))
	})
}

func matchesEveryPodAlone(constraints *admissionv1.MatchResources) bool {
	narrows := func(s *metav1.LabelSelector) bool { return s != nil && len(s.MatchLabels)+len(s.MatchExpressions) > 0 }
	if narrows(constraints.NamespaceSelector) || narrows(constraints.ObjectSelector) ||
		len(constraints.ExcludeResourceRules) > 0 || len(constraints.ResourceRules) != 1 {
		return false
	}
	rule := constraints.ResourceRules[0]
	return len(rule.ResourceNames) == 0 && slices.Equal(rule.APIGroups, []string{""}) &&
		slices.Equal(rule.APIVersions, []string{"v1"}) && slices.Equal(rule.Resources, []string{"pods"})
}

const controllersAnnotation = "pod-policies.kyverno.io/autogen-controllers"

// templates are those that a ClusterPolicy's rules on Pods are also applied to. One rule that picks objects rules out all.
func (s *clusterSpec) templates(annotations map[string]string) []template {
	for _, rule := range s.Rules {
		if slices.ContainsFunc(slices.Concat(rule.Match.filters(), rule.Exclude.filters()), filter.picksObjects) {
			return nil
		}
	}
	chosen, isChosen := annotations[controllersAnnotation]
	return templatesOf(func(kind kinds.Kind) bool { return !isChosen || slices.Contains(strings.Split(chosen, ","), kind.Kind) })
}

// picksObjects is true of a filter that would mean something else for a workload than for its Pods.
func (f filter) picksObjects() bool {
	r := f.Resources
	return r.Name != "" || len(r.Names) > 0 || r.Selector != nil || r.Annotations != nil || len(r.Kinds) > 1 && f.namesPods()
}

func (f filter) namesPods() bool {
	return slices.ContainsFunc(f.kinds(), func(pattern kindPattern) bool { return pattern.kind == "Pod" })
}

// isForPods reports whether rules for workloads are generated from this one.
func (r *ruleSpec) isForPods() bool {
	excluded := r.Exclude.filters()
	excludesKinds := slices.ContainsFunc(excluded, func(f filter) bool { return len(f.Resources.Kinds) > 0 })
	return !strings.HasPrefix(r.Name, "autogen-") && slices.ContainsFunc(r.Match.filters(), filter.namesPods) &&
		(!excludesKinds || slices.ContainsFunc(excluded, filter.namesPods))
}

// retarget puts the template's workloads in the place of Pods.
func (t template) retarget(s selection) selection {
	filters := slices.Clone(s.filters())
	for i, f := range filters {
		if !f.namesPods() {
			continue
		}
		filters[i].Resources.Kinds = nil
		for _, kind := range t.kinds {
			filters[i].Resources.Kinds = append(filters[i].Resources.Kinds, kind.Group+"/*/"+kind.Kind)
		}
	}
	if len(s.Any) > 0 {
		return selection{Any: filters}
	}
	return selection{All: filters}
}
