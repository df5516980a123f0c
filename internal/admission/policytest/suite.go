package policytest

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"postern.dev/postern/internal/config/schema"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
)

const (
	suiteGroup      = "test.gatekeeper.sh"
	suiteAPIVersion = suiteGroup + "/v1alpha1"
)

// A suite is gator's file of tests. Its paths are relative to that file.
type suite struct {
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Metadata   json.RawMessage `json:"metadata"`
	Skip       bool            `json:"skip"`
	Tests      []suiteTest     `json:"tests"`

	source document.Document
}

type suiteTest struct {
	Name       string `json:"name"`
	Template   string `json:"template"`
	Constraint string `json:"constraint"`
	Expansion  string `json:"expansion"`
	// Invalid expects the constraint to fail its template's schema.
	Invalid bool        `json:"invalid"`
	Skip    bool        `json:"skip"`
	Cases   []suiteCase `json:"cases"`
}

type suiteCase struct {
	Name       string      `json:"name"`
	Object     string      `json:"object"`
	Inventory  []string    `json:"inventory"`
	Skip       bool        `json:"skip"`
	Assertions []assertion `json:"assertions"`
}

// An assertion counts the violations whose message matches.
type assertion struct {
	// Violations is yes (the default), no, or a number.
	Violations json.RawMessage `json:"violations"`
	Message    string          `json:"message"`
}

// parseSuites skips the documents of a file that are not in gator's API group.
func parseSuites(file string, content []byte) ([]*suite, error) {
	docs, err := document.ParseYAML12(file, content)
	if err != nil {
		return nil, err
	}
	var suites []*suite
	for _, doc := range document.Flatten(docs) {
		if !strings.HasPrefix(doc.Object().GetAPIVersion(), suiteGroup) {
			continue
		}
		parsed, err := parseSuite(doc)
		if err != nil {
			return nil, err
		}
		suites = append(suites, parsed)
	}
	return suites, nil
}

func parseSuite(doc document.Document) (*suite, error) {
	parsed := &suite{source: doc}
	return parsed, decodeStrictly(doc, "Suite", suiteAPIVersion, parsed)
}

// decodeStrictly refuses unknown keys: a misspelt "message" would make an assertion that is too easy to meet.
func decodeStrictly[T suite | chainTest](doc document.Document, kind, apiVersion string, into *T) error {
	object := doc.Object()
	if object.GetKind() != kind || object.GetAPIVersion() != apiVersion {
		return doc.Errorf("%q of %s is not supported, only %s of %s", object.GetKind(), object.GetAPIVersion(), kind, apiVersion)
	}
	text, err := json.Marshal(doc.Value)
	if err != nil {
		return doc.Errorf("%w", err)
	}

	unknown, err := schema.Decode(text, into)
	if err != nil {
		return doc.Errorf("not a valid %s: %w", kind, err)
	}
	for _, field := range unknown {
		err = errors.Join(err, fault.Invalid.Errorf("%s:%d: %w", doc.File, doc.LineOfField(field.Path), field))
	}
	return err
}

// check returns an error unless the messages meet the assertion.
func (a assertion) check(messages []string) error {
	pattern, err := regexp.Compile(a.Message)
	if err != nil {
		return fmt.Errorf("message: %w", err)
	}
	got := 0
	for _, message := range messages {
		if pattern.MatchString(message) {
			got++
		}
	}
	want, met, err := a.compare(got)
	if err != nil || met {
		return err
	}
	if a.Message != "" {
		want += fmt.Sprintf(" matching %q", a.Message)
	}
	return fmt.Errorf("want %s, got %d", want, got)
}

// compare also takes true and false, which is what a YAML 1.1 tool makes of a bare yes and no.
func (a assertion) compare(got int) (want string, met bool, err error) {
	switch text := strings.Trim(string(a.Violations), `"`); text {
	case "", "null", "yes", "true":
		return "at least 1 violation", got > 0, nil
	case "no", "false":
		return "no violations", got == 0, nil
	case "1":
		return "1 violation", got == 1, nil
	default:
		count, err := strconv.Atoi(text)
		if err != nil || count < 0 {
			return "", false, fmt.Errorf("violations: %q is not yes, no or a count", text)
		}
		return text + " violations", got == count, nil
	}
}
