package webhook

import (
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/naming"
)

// Exemptions keep from a module's webhooks what must work while they are down: leases, and the [ExemptNamespaces].
// No exemption rests on a label that a user could set.
func Exemptions(name naming.Module, ignored []string, coverKubeSystem bool) (*metav1.LabelSelector, []admissionv1.MatchCondition) {
	var names, globs []string
	for _, pattern := range ExemptNamespaces(name, ignored, coverKubeSystem) {
		if strings.Contains(pattern, match.Any) {
			globs = append(globs, pattern)
		} else {
			names = append(names, pattern)
		}
	}

	selector := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: names},
	}}
	conditions := []admissionv1.MatchCondition{{
		Name:       "not-a-lease",
		Expression: fmt.Sprintf("!(request.resource.group == '%s' && request.resource.resource == 'leases')", coordinationv1.GroupName),
	}}
	if len(globs) > 0 {
		conditions = append(conditions, admissionv1.MatchCondition{
			Name:       "not-in-an-ignored-namespace",
			Expression: fmt.Sprintf("!has(request.namespace) || !request.namespace.matches('%s')", NamespacePattern(globs)),
		})
	}
	return selector, conditions
}

// ExemptNamespaces gives the sorted names and globs of the namespaces that a module's webhooks never see.
func ExemptNamespaces(name naming.Module, ignored []string, coverKubeSystem bool) []string {
	exempt := sets.New(corev1.NamespaceNodeLease, name.SystemNamespace(), name.StoreNamespace())
	if !coverKubeSystem {
		exempt.Insert(metav1.NamespaceSystem)
	}
	return sets.List(exempt.Insert(ignored...))
}

// NamespacePattern makes one regular expression of globs. A namespace's name has nothing to escape.
func NamespacePattern(globs []string) string {
	return "^(" + strings.ReplaceAll(strings.Join(globs, "|"), match.Any, ".*") + ")$"
}
