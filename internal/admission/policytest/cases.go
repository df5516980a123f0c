package policytest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// The group is not postern.dev, so that a test may lie beside the policies that are served.
const (
	testGroup      = "test.postern.dev"
	testAPIVersion = testGroup + "/v1"
)

// A chainTest is Postern's own file of tests, whose cases go through the whole chain. Its paths are relative to that file.
type chainTest struct {
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Metadata   json.RawMessage `json:"metadata"`
	// Policies are sources. The default is the file's folder.
	Policies  []string    `json:"policies"`
	Inventory []objectRef `json:"inventory"`
	// Now keeps a test of an exception from failing on the day that it expires.
	Now   string      `json:"now"`
	Cases []chainCase `json:"cases"`

	source document.Document
}

type chainCase struct {
	Name      string      `json:"name"`
	Skip      bool        `json:"skip"`
	Operation string      `json:"operation"`
	Object    objectRef   `json:"object"`
	OldObject objectRef   `json:"oldObject"`
	User      string      `json:"user"`
	Groups    []string    `json:"groups"`
	Inventory []objectRef `json:"inventory"`
	Expect    expectation `json:"expect"`
}

// An objectRef is a file's name, or an object written in its place.
type objectRef struct{ json.RawMessage }

func (r objectRef) isSet() bool { return len(r.RawMessage) > 0 && string(r.RawMessage) != "null" }

func (r objectRef) file() (name string, isFile bool) {
	err := json.Unmarshal(r.RawMessage, &name)
	return name, err == nil
}

// parseChainTests skips the documents of a file that are not in the group. Objects in it are read as kubectl reads them.
func parseChainTests(file string, content []byte) ([]*chainTest, error) {
	docs, err := document.Parse(file, content)
	if err != nil {
		return nil, err
	}
	var tests []*chainTest
	for _, doc := range docs {
		if policies.Group(doc) != testGroup {
			continue
		}
		test, err := parseChainTest(doc)
		if err != nil {
			return nil, err
		}
		tests = append(tests, test)
	}
	return tests, nil
}

func parseChainTest(doc document.Document) (*chainTest, error) {
	test := &chainTest{source: doc}
	if err := decodeStrictly(doc, "Test", testAPIVersion, test); err != nil {
		return nil, err
	}
	if len(test.Cases) == 0 {
		return nil, doc.Errorf("the Test has no cases")
	}
	if _, err := test.now(); err != nil {
		return nil, doc.Errorf("now: %q is not a date, such as 2027-03-01, or an RFC 3339 time", test.Now)
	}

	var problems []error
	for i, c := range test.Cases {
		if err := c.validate(); err != nil {
			problems = append(problems, fault.Invalid.Errorf("%s:%d: cases[%d]: %w", doc.File, test.lineOf(i), i, err))
		}
	}
	return test, errors.Join(problems...)
}

func (t *chainTest) lineOf(index int) int { return t.source.LineOf("cases", strconv.Itoa(index)) }

func (t *chainTest) now() (time.Time, error) {
	if t.Now == "" {
		return time.Now(), nil
	}
	if day, err := time.Parse(time.DateOnly, t.Now); err == nil {
		return day, nil
	}
	return time.Parse(time.RFC3339, t.Now)
}

func (c chainCase) operation() string {
	if c.OldObject.isSet() {
		return cmp.Or(c.Operation, match.Update)
	}
	return cmp.Or(c.Operation, match.Create)
}

func (c chainCase) validate() error {
	switch {
	case c.Name == "":
		return errors.New("it needs a name")
	case !c.Object.isSet():
		return errors.New("it needs an object")
	case !slices.Contains([]string{match.Create, match.Update, match.Delete}, c.operation()):
		return fmt.Errorf("operation: %q is not CREATE, UPDATE or DELETE", c.Operation)
	case c.OldObject.isSet() != (c.operation() == match.Update):
		return errors.New("an UPDATE needs an oldObject, and no other operation has one")
	}
	return c.Expect.validate()
}

// An expectation is what a case must come to. What it leaves out is not tested.
type expectation struct {
	Verdict string `json:"verdict"`
	// Findings, if given, are all that there may be.
	Findings []wantedFinding              `json:"findings"`
	Policies map[string]admission.Outcome `json:"policies"`
	// Exceptions, if given, name all that excuse the object.
	Exceptions []string  `json:"exceptions"`
	Patched    objectRef `json:"patched"`
}

// A wantedFinding has a regular expression for a message.
type wantedFinding struct {
	Policy  string          `json:"policy,omitempty"`
	Action  policies.Action `json:"action,omitempty"`
	Message string          `json:"message,omitempty"`
	Field   string          `json:"field,omitempty"`
}

func (e expectation) validate() error {
	if e.Verdict == "" && e.Findings == nil && len(e.Policies) == 0 && e.Exceptions == nil && !e.Patched.isSet() {
		return errors.New("it expects nothing, so it cannot fail")
	}
	if !slices.Contains([]string{"", "allowed", "audited", "warned", "mutated", "denied"}, e.Verdict) {
		return fmt.Errorf("verdict: %q is not allowed, audited, warned, mutated or denied", e.Verdict)
	}
	for name, outcome := range e.Policies {
		if !slices.Contains(admission.Outcomes, outcome) {
			return fmt.Errorf("policies: %s: %q is not one of %v", name, outcome, admission.Outcomes)
		}
	}
	for _, finding := range e.Findings {
		if _, err := regexp.Compile(finding.Message); err != nil {
			return fmt.Errorf("findings: message: %w", err)
		}
	}
	return nil
}
