package webhook

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
)

// rules reads "OPERATIONS GROUP RESOURCES [SCOPE]; ...", with commas within a part.
func rules(text string) []admissionv1.RuleWithOperations {
	var all []admissionv1.RuleWithOperations
	for line := range strings.SplitSeq(text, ";") {
		parts := strings.Fields(line)
		var rule admissionv1.RuleWithOperations
		rule.Rule = admissionv1.Rule{APIGroups: parts[1:2], APIVersions: []string{"*"}, Resources: strings.Split(parts[2], ",")}
		for operation := range strings.SplitSeq(parts[0], ",") {
			rule.Operations = append(rule.Operations, admissionv1.OperationType(operation))
		}
		if len(parts) > 3 {
			rule.Scope = new(admissionv1.ScopeType(parts[3]))
		}
		all = append(all, rule)
	}
	return all
}

func TestUncovered(t *testing.T) {
	for _, c := range []struct {
		wanted, registered string
		covered            bool
	}{
		{"CREATE apps deployments", "CREATE,UPDATE apps deployments,daemonsets", true},
		{"CREATE,UPDATE apps deployments", "CREATE apps deployments; UPDATE apps deployments", true},
		{"CREATE,DELETE apps deployments", "CREATE,UPDATE apps deployments", false},
		{"DELETE apps deployments", "* * *", true},
		{"CREATE * deployments", "CREATE apps deployments", false},
		{"UPDATE apps deployments/scale", "* * *", false},
		{"UPDATE apps deployments/scale", "* * */scale", true},
		{"UPDATE apps deployments,deployments/scale", "* * */*", true},
		{"CREATE apps deployments Namespaced", "CREATE apps deployments", true},
		{"CREATE apps *", "CREATE apps * Namespaced", false},
	} {
		if missing := uncovered(rules(c.wanted), rules(c.registered)); (len(missing) == 0) != c.covered {
			t.Errorf("%q under %q: want covered %t, got missing %v", c.wanted, c.registered, c.covered, missing)
		}
	}
}
