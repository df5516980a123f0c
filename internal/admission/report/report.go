// Package report writes what policies said about objects, in the formats that people and other tools read.
// Start at [Describe], which turns the result of a check into an [Object]. Each format is a [Writer] in a file of its own.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/policies"
)

// A Finding is a policy's finding, with the place where its field was written if the object came from a file.
type Finding struct {
	policies.Finding
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

// An Object is a Kubernetes object's identity, and what the policies said about it.
type Object struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        string    `json:"uid,omitempty"`
	File       string    `json:"file,omitempty"`
	Line       int       `json:"line,omitempty"`
	Allowed    bool      `json:"allowed"`
	Findings   []Finding `json:"findings,omitempty"`
	// Excused lists the policies that an exception kept from running.
	Excused []admission.Excuse `json:"excused,omitempty"`
	// Ignored is set if the object is in a namespace that admission ignores.
	Ignored bool `json:"ignored,omitempty"`
	// Patch and Diff both show what the mutators changed.
	Patch    []admission.Operation `json:"patch,omitempty"`
	Diff     string                `json:"diff,omitempty"`
	Mutators []string              `json:"mutators,omitempty"`
	// PodPatch is what they changed in a workload's Pod. Diff and Mutators cover that too.
	PodPatch []admission.Operation `json:"podPatch,omitempty"`
	// Explanations are there only if they were asked for.
	Explanations []admission.Explanation `json:"explanations,omitempty"`
	// Passed names the policies that judged the object and found nothing.
	Passed []string `json:"-"`
}

// String is Kind/name, or Kind/namespace/name.
func (o Object) String() string {
	if o.Namespace == "" {
		return o.Kind + "/" + o.Name
	}
	return o.Kind + "/" + o.Namespace + "/" + o.Name
}

func (o Object) has(action policies.Action) bool {
	return slices.ContainsFunc(o.Findings, func(f Finding) bool { return f.Action == action })
}

// A Summary counts objects. One that is denied may also have warnings.
type Summary struct {
	Objects int `json:"objects"`
	Denied  int `json:"denied"`
	Warned  int `json:"warned"`
	Audited int `json:"audited"`
	Mutated int `json:"mutated"`
	Excused int `json:"excused"`
	Ignored int `json:"ignored"`
	// Unread names the resources that a scan could not list, each with the cause.
	Unread []string `json:"unread,omitempty"`
	// Notices are what loading the policies found.
	Notices policies.Notices `json:"notices,omitempty"`
}

// Count adds an object to the summary.
func (s *Summary) Count(object Object) {
	s.Objects++
	s.Denied += oneIf(!object.Allowed)
	s.Warned += oneIf(object.has(policies.Warn))
	s.Audited += oneIf(object.has(policies.Audit))
	s.Mutated += oneIf(len(object.Patch)+len(object.PodPatch) > 0)
	s.Excused += oneIf(len(object.Excused) > 0)
	s.Ignored += oneIf(object.Ignored)
}

func (s Summary) String() string {
	noun := "objects"
	if s.Objects == 1 {
		noun = "object"
	}
	text := fmt.Sprintf("%d %s: %d denied, %d with warnings", s.Objects, noun, s.Denied, s.Warned)
	also := func(count int, what string) {
		if count > 0 {
			text += fmt.Sprintf(", %d %s", count, what)
		}
	}
	also(s.Audited, "audited")
	also(s.Mutated, "mutated")
	also(s.Excused, "with exceptions")
	also(s.Ignored, "in ignored namespaces")
	return text
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// findPolicy gives an empty policy for a name that is not a policy's, such as a capability's.
func findPolicy(all []*policies.Policy, name string) *policies.Policy {
	if i := slices.IndexFunc(all, func(policy *policies.Policy) bool { return policy.Name == name }); i >= 0 {
		return all[i]
	}
	return &policies.Policy{}
}

// A Writer writes one report. Those for text, JSON and PolicyReport stream, so they suit any number of objects.
type Writer interface {
	Add(Object) error
	// Finish ends the report.
	Finish(Summary) error
}

func encodeJSON(w io.Writer, value any, prefix string) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent(prefix, "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
