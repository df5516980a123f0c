package admission

import (
	"cmp"
	"encoding/json"
	"time"

	"postern.dev/postern/policies"
)

// DecisionFormat is the version of a Decision's JSON.
const DecisionFormat = 1

// A Decision is the outcome of one review, and one line of the decision log.
type Decision struct {
	Format   int            `json:"format"`
	Time     time.Time      `json:"time"`
	Revision string         `json:"revision"`
	Phase    policies.Phase `json:"phase"`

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
	Allowed  bool               `json:"allowed"`
	Shadow   bool               `json:"shadow,omitempty"`
	Findings []policies.Finding `json:"findings,omitempty"`
	Excused  []Excuse           `json:"excused,omitempty"`
	Mutators []string           `json:"mutators,omitempty"`
	Patch    []Operation        `json:"patch,omitempty"`
	// Annotations are the policies' audit annotations, by "policy/key".
	Annotations map[string]string `json:"annotations,omitempty"`

	Microseconds int64 `json:"microseconds"`
	// Input is the AdmissionReview with Secret data masked, in a log that keeps inputs.
	Input json.RawMessage `json:"input,omitempty"`
}

// An Excuse records that an exception kept a policy from an object, or from some of its containers.
type Excuse struct {
	Policy    string `json:"policy"`
	Exception string `json:"exception"`
	Reason    string `json:"reason"`
}

func newDecision(phase policies.Phase, r *policies.Request, revision string) *Decision {
	d := &Decision{
		Format: DecisionFormat, Time: r.Now, Revision: revision, Phase: phase, Allowed: true,
		UID: r.UID, Operation: r.Operation, APIVersion: r.Kind.GroupVersion().String(), Kind: r.Kind.Kind,
		Subresource: r.Subresource, Namespace: r.Namespace, Name: r.Name, User: r.Username, DryRun: r.DryRun,
	}
	if d.Name == "" && r.Object != nil {
		d.Name = cmp.Or(r.Object.Name, r.Object.GenerateName)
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
