// Package report writes what policies said about objects, in the formats that people and other tools read.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/policies"
)

// A Finding is one thing that a policy said about an object.
type Finding struct {
	Policy  string          `json:"policy"`
	Action  policies.Action `json:"action"`
	Message string          `json:"message"`
	Field   string          `json:"field,omitempty"`
	// File and Line are where the field was written, if the object came from a file.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Error is set when the policy could not be evaluated, and Message says why.
	Error bool `json:"error,omitempty"`
}

// An Object is one that was judged.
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
	// Ignored is set if the object is in a namespace that nothing judges.
	Ignored bool `json:"ignored,omitempty"`
	// Patch and Diff both show what the mutators changed.
	Patch    []admission.Operation `json:"patch,omitempty"`
	Diff     string                `json:"diff,omitempty"`
	Mutators []string              `json:"mutators,omitempty"`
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
	// Unread says what should have been judged and could not be read.
	Unread []string `json:"unread,omitempty"`
}

// Count adds an object to the summary.
func (s *Summary) Count(object Object) {
	s.Objects++
	s.Denied += oneIf(!object.Allowed)
	s.Warned += oneIf(object.has(policies.Warn))
	s.Audited += oneIf(object.has(policies.Audit))
	s.Mutated += oneIf(len(object.Patch) > 0)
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

// describe finds a policy by name. A capability has none, and gets an empty one.
func describe(all []*policies.Policy, name string) *policies.Policy {
	if i := slices.IndexFunc(all, func(policy *policies.Policy) bool { return policy.Name == name }); i >= 0 {
		return all[i]
	}
	return &policies.Policy{}
}

// A Writer writes one report. Those for text, JSON and PolicyReport hold nothing back, so they suit any number of objects.
type Writer interface {
	Add(Object) error
	// Finish ends the report.
	Finish(Summary) error
}

// sentence is a finding, with the object that it is about.
func sentence(object Object, finding Finding) string {
	message := finding.Message
	if finding.Error {
		message = "error: " + message
	}
	return fmt.Sprintf("%s: [%s] %s", object, finding.Policy, message)
}

// oneLine keeps a name or a message from passing for further lines of the report.
func oneLine(text string) string {
	return strings.NewReplacer("\r\n", " ", "\n", " ", "\r", " ").Replace(strings.TrimSpace(text))
}

// position is "file:line", or as much of that as is known.
func position(file string, line int) string {
	if file == "" || line == 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}

func encodeJSON(w io.Writer, value any, prefix string) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent(prefix, "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
