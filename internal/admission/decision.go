package admission

import (
	"encoding/json"
	"strings"
	"time"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/review"
)

// DecisionFormat is the version of a Decision's JSON.
const DecisionFormat = 1

// A Decision is the outcome of one review, and one line of the decision log.
type Decision struct {
	Format   int       `json:"format"`
	Time     time.Time `json:"time"`
	Revision string    `json:"revision"`
	Phase    Phase     `json:"phase"`

	UID         string `json:"uid"`
	Operation   string `json:"operation"`
	APIVersion  string `json:"apiVersion"`
	Kind        string `json:"kind"`
	Subresource string `json:"subresource,omitempty"`
	Namespace   string `json:"namespace,omitempty"`
	// Name is the generateName of an object that has no name yet.
	Name   string `json:"name"`
	User   string `json:"user,omitempty"`
	DryRun bool   `json:"dryRun,omitempty"`

	// Allowed and Patch are the real verdict, even when Shadow says that it was not enforced.
	Allowed  bool        `json:"allowed"`
	Shadow   bool        `json:"shadow,omitempty"`
	Findings []Finding   `json:"findings,omitempty"`
	Excused  []Excuse    `json:"excused,omitempty"`
	Mutators []string    `json:"mutators,omitempty"`
	Patch    []Operation `json:"patch,omitempty"`

	Microseconds int64 `json:"microseconds"`
	// Input is the AdmissionReview with Secret data masked, in a log that keeps inputs.
	Input json.RawMessage `json:"input,omitempty"`
}

// A Finding is one thing that a policy or a step had to say.
type Finding struct {
	Policy string `json:"policy"`
	policies.Violation
	Action policies.Action `json:"action"`
	// Error is set when the message is the policy's own failure.
	Error bool `json:"error,omitempty"`

	code       int32
	constraint bool
}

// An Excuse records that an exception kept a policy from running.
type Excuse struct {
	Policy    string `json:"policy"`
	Exception string `json:"exception"`
	Reason    string `json:"reason"`
}

func newDecision(phase Phase, r *review.Review, now time.Time, revision string) *Decision {
	d := &Decision{
		Format: DecisionFormat, Time: now, Revision: revision, Phase: phase, Allowed: true,
		UID: r.UID, Operation: r.Operation, APIVersion: r.Kind.GroupVersion().String(), Kind: r.Kind.Kind,
		Subresource: r.Subresource, Namespace: r.Namespace, Name: r.Name, User: r.Username, DryRun: r.DryRun,
	}
	if d.Name == "" && r.Object != nil {
		if d.Name = r.Object.Name; d.Name == "" {
			d.Name = r.Object.GenerateName
		}
	}
	return d
}

// Verdict sums the decision up as denied, mutated, warned, audited or allowed.
func (d *Decision) Verdict() string {
	verdict := "allowed"
	switch {
	case !d.Allowed:
		return "denied"
	case len(d.Patch) > 0:
		return "mutated"
	}
	for _, finding := range d.Findings {
		if finding.Action == policies.Warn {
			return "warned"
		}
		verdict = "audited"
	}
	return verdict
}

// Denies reports whether the finding keeps the object out.
func (f Finding) Denies() bool { return f.Action == policies.Deny }

// String is the finding as users see it: "[policy] message (field)".
func (f Finding) String() string {
	var text strings.Builder
	f.writeTo(&text)
	return text.String()
}

func (f Finding) writeTo(text *strings.Builder) {
	text.WriteString("[")
	text.WriteString(f.Policy)
	text.WriteString("] ")
	if f.Error {
		text.WriteString("error: ")
	}
	text.WriteString(f.Message)
	if f.Field != "" && !strings.Contains(f.Message, f.Field) {
		text.WriteString(" (" + f.Field + ")")
	}
}
