package policies

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
)

// A ConstraintError is a fault in a constraint, as opposed to one in its template.
type ConstraintError struct{ error }

func (e ConstraintError) Unwrap() error { return e.error }

func constraintError(doc document.Document, err error) error {
	return ConstraintError{doc.Errorf("%s %s: %v", doc.Object().GetKind(), doc.Object().GetName(), err)}
}

type constraintSpec struct {
	Match                    constraintMatch `json:"match"`
	Parameters               any             `json:"parameters"`
	EnforcementAction        string          `json:"enforcementAction"`
	ScopedEnforcementActions []struct {
		Action            string `json:"action"`
		EnforcementPoints []struct {
			Name Point `json:"name"`
		} `json:"enforcementPoints"`
	} `json:"scopedEnforcementActions"`
}

type constraintMatch struct {
	Kinds []struct {
		APIGroups []string `json:"apiGroups"`
		Kinds     []string `json:"kinds"`
	} `json:"kinds"`
	Scope              string                `json:"scope"`
	Name               string                `json:"name"`
	Namespaces         []string              `json:"namespaces"`
	ExcludedNamespaces []string              `json:"excludedNamespaces"`
	LabelSelector      *metav1.LabelSelector `json:"labelSelector"`
	NamespaceSelector  *metav1.LabelSelector `json:"namespaceSelector"`
	Source             string                `json:"source"`
}

// constrain makes a policy of one of the template's constraints. Synced is what Gatekeeper's own configuration replicates.
func (t *template) constrain(doc document.Document, synced []Need) (*Policy, error) {
	annotations := t.doc.Object().GetAnnotations()
	policy := &Policy{
		Name:        doc.Object().GetName(),
		Title:       annotations["metadata.gatekeeper.sh/title"],
		Description: annotations["description"],
		Constraint:  t.kind,
		File:        doc.File,
		Line:        doc.Line,
		Validates:   true,
		OnError:     Reject,
	}
	for _, key := range slices.Sorted(maps.Keys(doc.Object().Object)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, key) {
			return nil, constraintError(doc, fmt.Errorf("unknown field %q: settings go under spec", key))
		}
	}
	if err := t.configure(policy, doc.Object().Object["spec"], synced); err != nil {
		return nil, constraintError(doc, err)
	}
	return policy, nil
}

func (t *template) configure(policy *Policy, rawSpec any, synced []Need) (err error) {
	if policy.Name == "" {
		return errors.New("it has no name")
	}
	var spec constraintSpec
	if err := decodeStrictly(rawSpec, &spec); err != nil {
		return err
	}
	if policy.Rules, err = spec.Match.rules(t.operations); err != nil {
		return fmt.Errorf("match: %w", err)
	}
	if policy.scoped, err = spec.actions(); err != nil {
		return err
	}
	if policy.Action = policy.scoped[AtAdmission]; policy.Action != Deny {
		policy.OnError = AuditError
	}
	policy.Source = cmp.Or(spec.Match.Source, AllSources)

	raw, _ := rawSpec.(map[string]any) // decoding would have rounded large numbers
	parameters, err := t.schema.check(raw["parameters"])
	if err != nil {
		return err
	}
	p := *t.program
	p.parameters = ast.NewTerm(parameters)
	declared := t.needs
	if len(declared) == 0 {
		declared = synced
	}
	if err := p.analyze(declared); err != nil {
		return err
	}
	policy.validate, policy.Inventory = &p, p.needs
	return nil
}

// The values of a constraint's match.source. A workload's pod template is Generated.
const (
	AllSources = "All"
	Original   = "Original"
	Generated  = "Generated"
)

func (m constraintMatch) rules(operations []string) (match.Rules, error) {
	if !slices.Contains([]string{"", AllSources, Original, Generated}, m.Source) {
		return nil, fmt.Errorf("source: %q is not All, Original or Generated", m.Source)
	}
	rule := match.Rule{
		Gatekeeper:         true,
		Operations:         operations,
		Scope:              m.Scope,
		Namespaces:         m.Namespaces,
		ExcludedNamespaces: m.ExcludedNamespaces,
		LabelSelector:      m.LabelSelector,
		NamespaceSelector:  m.NamespaceSelector,
	}
	if m.Name != "" {
		rule.Names = []string{m.Name}
	}
	var rules match.Rules
	for _, entry := range m.Kinds {
		rule.Groups, rule.Kinds = entry.APIGroups, entry.Kinds
		rules = append(rules, rule)
	}
	if len(rules) == 0 {
		rules = match.Rules{rule}
	}
	_, err := match.Compile(rules...)
	return rules, err
}

var gatekeeperActions = map[string]Action{"deny": Deny, "warn": Warn, "dryrun": Audit}

func (s constraintSpec) actions() (map[Point]Action, error) {
	if s.EnforcementAction != "scoped" {
		action, ok := gatekeeperActions[cmp.Or(s.EnforcementAction, "deny")]
		if !ok {
			return nil, fmt.Errorf("enforcementAction: %q is not deny, warn, dryrun or scoped", s.EnforcementAction)
		}
		return map[Point]Action{AtAdmission: action, AtScan: action, AtCheck: action}, nil
	}
	if len(s.ScopedEnforcementActions) == 0 {
		return nil, errors.New("enforcementAction is scoped, but there are no scopedEnforcementActions")
	}
	actions := map[Point]Action{}
	bySeverity := []Action{Audit, Warn, Deny}
	for _, scoped := range s.ScopedEnforcementActions {
		action, ok := gatekeeperActions[scoped.Action]
		if !ok {
			return nil, fmt.Errorf("scopedEnforcementActions: %q is not deny, warn or dryrun", scoped.Action)
		}
		for _, named := range scoped.EnforcementPoints {
			if !slices.Contains([]Point{AtAdmission, AtScan, AtCheck, "vap.k8s.io", match.Any}, named.Name) {
				return nil, fmt.Errorf("scopedEnforcementActions: %q is not an enforcement point", named.Name)
			}
			for _, point := range []Point{AtAdmission, AtScan, AtCheck} {
				if (named.Name == point || named.Name == match.Any) && slices.Index(bySeverity, action) > slices.Index(bySeverity, actions[point]) {
					actions[point] = action
				}
			}
		}
	}
	return actions, nil
}

// sortConstraints also refuses a constraint that comes twice.
func sortConstraints(constraints []*Policy) error {
	compare := func(a, b *Policy) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Constraint, b.Constraint))
	}
	slices.SortStableFunc(constraints, compare)
	for i := 1; i < len(constraints); i++ {
		if a, b := constraints[i-1], constraints[i]; compare(a, b) == 0 {
			return fmt.Errorf("%s:%d: %s %s is already at %s:%d", b.File, b.Line, b.Constraint, b.Name, a.File, a.Line)
		}
	}
	return nil
}
