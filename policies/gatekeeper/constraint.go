package gatekeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/valyala/fastjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
)

// A ConstraintError is a fault in a constraint, as opposed to one in its template.
type ConstraintError struct{ error }

func (e ConstraintError) Unwrap() error { return e.error }

func constraintError(doc document.Document, err error) error {
	return ConstraintError{objectError(doc, err)}
}

type constraintSpec struct {
	Match                    constraintMatch `json:"match"`
	Parameters               any             `json:"parameters"`
	EnforcementAction        string          `json:"enforcementAction"`
	ScopedEnforcementActions []struct {
		Action            string `json:"action"`
		EnforcementPoints []struct {
			Name policies.Point `json:"name"`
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

// constrain makes a policy of one of the template's constraints.
func (t *template) constrain(doc document.Document, settings *config) (*policies.Policy, error) {
	annotations := t.doc.Object().GetAnnotations()
	policy := newPolicy(doc)
	policy.Title, policy.Description = annotations["metadata.gatekeeper.sh/title"], annotations["description"]
	// Gatekeeper reports a failure as a violation of the constraint, and says nothing at admission for dryrun.
	policy.ErrorsAreViolations, policy.QuietAudit = true, true
	if err := t.configure(policy, doc, settings); err != nil {
		return nil, constraintError(doc, err)
	}
	return policy, nil
}

func (t *template) configure(policy *policies.Policy, doc document.Document, settings *config) (err error) {
	var spec constraintSpec
	if err := decodeSpec(doc, &spec); err != nil {
		return err
	}
	if policy.Rules, err = spec.Match.rules(t.operations); err != nil {
		return fmt.Errorf("match: %w", err)
	}
	if policy.Actions, err = spec.actions(); err != nil {
		return err
	}
	policy.Action = policy.Actions[policies.AtAdmission]
	if policy.Action != policies.Deny {
		policy.OnError = policies.AuditError
	}
	policy.Skip = func(_ policies.Phase, request *policies.Request) string {
		switch {
		case policy.ActionAt(request.Point) == "":
			return "scopedEnforcementActions"
		case spec.Match.leavesOutSource(request):
			return "source"
		case request.Subresource == "status" && !readsSubresource(policy):
			return "subresources"
		case settings.excludes(request):
			return configReason
		}
		return ""
	}

	raw, _ := doc.Object().Object["spec"].(map[string]any) // decoding would have rounded large numbers
	parameters, err := t.schema.check(raw["parameters"])
	if err != nil {
		return err
	}
	if t.cel != nil {
		t.cel.bind(policy, doc.Object().Object, parameters)
		return nil
	}
	return t.bind(policy, parameters, settings.synced)
}

// readsSubresource reports whether a template can tell an update of a status from others. One that cannot is spared them,
// so that it does not deny a controller's reports merely because another policy asks for them.
func readsSubresource(policy *policies.Policy) bool {
	program, ok := policy.Validator.(interface{ Reads(member string) bool })
	return !ok || program.Reads("subResource") || program.Reads("requestSubResource")
}

// bind gives the policy its Rego. If the template does not list the kinds that it reads,
// they are taken to be those that Gatekeeper's Config syncs.
func (t *template) bind(policy *policies.Policy, parameters any, synced []policies.Need) error {
	declared := t.needs
	if len(declared) == 0 {
		declared = synced
	}
	input := func(ctx context.Context, request *policies.Request) (*fastjson.Value, error) {
		if policy.ReadsNamespace {
			return reviewWithNamespace(ctx, request)
		}
		return review(request)
	}
	program, err := t.rego.Bind(parameters, input, declared)
	if err != nil {
		return err
	}
	policy.Validator, policy.Inventory, policy.ReadsNamespace = program, program.Needs(), program.Reads("namespaceObject")
	policy.Places = program.Places
	return nil
}

// The values of a constraint's match.source. A workload's pod template is Generated.
const (
	allSources = "All"
	original   = "Original"
	generated  = "Generated"
)

func (m constraintMatch) leavesOutSource(request *policies.Request) bool {
	return m.Source == original && request.Generated || m.Source == generated && !request.Generated
}

func (m constraintMatch) rules(operations []string) (match.Rules, error) {
	if !slices.Contains([]string{"", allSources, original, generated}, m.Source) {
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

var gatekeeperActions = map[string]policies.Action{"deny": policies.Deny, "warn": policies.Warn, "dryrun": policies.Audit}

func (s constraintSpec) actions() (map[policies.Point]policies.Action, error) {
	if s.EnforcementAction != "scoped" {
		action, ok := gatekeeperActions[cmp.Or(s.EnforcementAction, "deny")]
		if !ok {
			return nil, fmt.Errorf("enforcementAction: %q is not deny, warn, dryrun or scoped", s.EnforcementAction)
		}
		return map[policies.Point]policies.Action{policies.AtAdmission: action, policies.AtScan: action, policies.AtCheck: action}, nil
	}
	if len(s.ScopedEnforcementActions) == 0 {
		return nil, errors.New("enforcementAction is scoped, but there are no scopedEnforcementActions")
	}
	actions := map[policies.Point]policies.Action{}
	for _, scoped := range s.ScopedEnforcementActions {
		action, ok := gatekeeperActions[scoped.Action]
		if !ok {
			return nil, fmt.Errorf("scopedEnforcementActions: %q is not deny, warn or dryrun", scoped.Action)
		}
		for _, named := range scoped.EnforcementPoints {
			if !slices.Contains([]policies.Point{policies.AtAdmission, policies.AtScan, policies.AtCheck, "vap.k8s.io", match.Any}, named.Name) {
				return nil, fmt.Errorf("scopedEnforcementActions: %q is not an enforcement point", named.Name)
			}
			for _, point := range []policies.Point{policies.AtAdmission, policies.AtScan, policies.AtCheck} {
				stricter := actions[point] == "" || policies.Milder(action, actions[point]) != action
				if (named.Name == point || named.Name == match.Any) && stricter {
					actions[point] = action
				}
			}
		}
	}
	return actions, nil
}
