package policies

import "strings"

// An Action is what becomes of a finding.
type Action string

// The actions. Gatekeeper's dryrun is Audit.
const (
	Deny  Action = "deny"
	Warn  Action = "warn"
	Audit Action = "audit"
)

// Milder gives the less severe of two actions.
func Milder(a, b Action) Action {
	switch {
	case a == Audit || b == Audit:
		return Audit
	case a == Warn || b == Warn:
		return Warn
	}
	return Deny
}

// A Finding is one thing that a policy has to say about an object. The same value travels from
// a program to the response, the decision log and every report.
type Finding struct {
	// Policy is filled in by the admission chain.
	Policy  string `json:"policy"`
	Message string `json:"message"`
	// Field is a path as Kubernetes prints one, such as spec.containers[0].image.
	Field string `json:"field,omitempty"`
	// Action is what the program asks for, until the chain replaces it by the policy's action if that is milder.
	Action Action `json:"action"`
	// Error is set when the message is the policy's own failure. The chain drops it if the policy ignores errors.
	Error bool `json:"error,omitempty"`

	// Constraint is the policy's, and tells apart constraints of different kinds that share a name. The chain fills it in.
	Constraint string `json:"-"`
	// Code is the HTTP status of a denial. The default is 400.
	Code int32 `json:"-"`
	// Quiet keeps an audited finding out of the apiserver's audit log.
	Quiet bool `json:"-"`
	// AlsoAudited puts a denial or a warning into that log too.
	AlsoAudited bool `json:"-"`
	// KeepsAction exempts the finding from the policy's milder action.
	KeepsAction bool `json:"-"`
}

// Denies reports whether the finding keeps the object out.
func (f Finding) Denies() bool { return f.Action == Deny }

// String is the finding as users see it: "[policy] message (field)".
func (f Finding) String() string { return Lines([]Finding{f}, func(Finding) bool { return true }) }

// Lines gives the [Finding.String] of each finding that is wanted, one to a line. It copies each message only once.
func Lines(findings []Finding, wanted func(Finding) bool) string {
	parts := make([]string, 0, 128) // on the stack
	for _, f := range findings {
		if !wanted(f) {
			continue
		}
		if len(parts) > 0 {
			parts = append(parts, "\n")
		}
		parts = append(parts, "[", f.Policy, "] ")
		if f.Error {
			parts = append(parts, "error: ")
		}
		parts = append(parts, f.Message)
		if f.Field != "" && !strings.Contains(f.Message, f.Field) {
			parts = append(parts, " (", f.Field, ")")
		}
	}
	return strings.Join(parts, "")
}
