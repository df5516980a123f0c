package preview

import (
	"context"
	"fmt"
	"strings"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/plan"
	"postern.dev/postern/policies"
)

// A Finding is what a policy said of one object. A denial carries them all as its "findings" detail.
type Finding struct {
	Object  string          `json:"object" doc:"Kind/name"`
	File    string          `json:"file,omitempty"`
	Line    int             `json:"line,omitempty"`
	Policy  string          `json:"policy"`
	Action  policies.Action `json:"action" doc:"deny or warn"`
	Message string          `json:"message"`
	Field   string          `json:"field,omitempty"`
}

func (f Finding) String() string {
	text := fmt.Sprintf("%s: [%s] %s", f.Object, f.Policy, f.Message)
	if f.Field != "" {
		text += " (" + f.Field + ")"
	}
	if f.File == "" {
		return text
	}
	return plan.Origin{File: f.File, Line: f.Line}.String() + ": " + text
}

// checkPolicies has the policies check the namespace and all that goes into it, as admission would.
// Shared objects come from the configuration and not from a pull request, so they are left to admission.
func (p *planner) checkPolicies(ctx context.Context, pending *pendingPlan, planned *plan.Plan) (warnings []Finding, err error) {
	evaluator, data, err := p.policies(ctx, pending.target.cluster)
	if err != nil {
		return nil, pending.request.configError(err)
	}
	declarations := append([]plan.Declaration{planned.Namespace}, planned.Objects...)
	objects := make([]map[string]any, len(declarations))
	for index, declaration := range declarations {
		objects[index] = declaration.Props
	}
	verdicts, err := evaluator.Check(ctx, objects, admission.CheckOptions{
		Namespace: planned.Namespace.Object().GetName(), Templates: true, Point: policies.AtAdmission, Cluster: data,
		MaxFindingBytes: 1 << 20,
	})
	if err != nil {
		return nil, err
	}
	var findings []Finding
	var denials []string
	hide := pending.secrets.Redactor()
	for index, verdict := range verdicts {
		for _, found := range verdict.Findings {
			if found.Action == policies.Audit {
				continue
			}
			origin := declarations[index].Origin.At(found.Field)
			finding := Finding{
				Object: apply.RefOf(declarations[index].Object()).String(), File: origin.File, Line: origin.Line,
				Policy: found.Policy, Action: found.Action, Message: hide(found.Message), Field: found.Field,
			}
			findings = append(findings, finding)
			if found.Denies() {
				denials = append(denials, finding.String())
			}
		}
	}
	if len(denials) > 0 {
		denied := fault.Denied.Errorf("the policies deny this, so nothing was written:\n%s", strings.Join(denials, "\n"))
		return nil, fault.WithDetails(denied, fault.Details{"findings": findings})
	}
	return findings, nil
}
