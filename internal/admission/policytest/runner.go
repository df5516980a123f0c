package policytest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/gatekeeper"
	"postern.dev/postern/policies/load"
)

func (r *Report) addSuite(ctx context.Context, s *suite, only *regexp.Regexp, settings policies.Settings) {
	for i, test := range s.Tests {
		compile := sync.OnceValues(func() (*policies.Set, error) { return s.compile(test, settings) })
		skipped := s.Skip || test.Skip
		if test.Invalid || len(test.Cases) == 0 {
			if only.MatchString(test.Name) {
				_, err := compile()
				r.add(s.result(test.Name, "tests", strconv.Itoa(i)), skipped, test.checkCompiled(err))
			}
			continue
		}
		for j, testCase := range test.Cases {
			result := s.result(test.Name+"/"+testCase.Name, "tests", strconv.Itoa(i), "cases", strconv.Itoa(j))
			switch {
			case !only.MatchString(result.Name):
			case skipped || testCase.Skip:
				r.add(result, true, nil)
			default:
				set, err := compile()
				if err == nil {
					declare(ctx, set)
					result.Output, err = s.runCase(ctx, set, testCase)
				}
				r.add(result, false, err)
			}
		}
	}
}

func (s *suite) result(name string, path ...string) TestResult {
	return TestResult{Name: name, File: s.source.File, Line: s.source.LineOf(path...)}
}

// checkCompiled decides a test that only asks whether its constraint is valid. err is from compiling it.
func (t suiteTest) checkCompiled(err error) error {
	_, badConstraint := errors.AsType[gatekeeper.ConstraintError](err)
	switch {
	case t.Invalid && err == nil:
		return errors.New("want the constraint to be invalid, but it is valid")
	case t.Invalid && badConstraint:
		return nil
	}
	return err
}

func (s *suite) compile(test suiteTest, settings policies.Settings) (*policies.Set, error) {
	template, err := s.readOne("template", test.Template)
	if err != nil {
		return nil, err
	}
	constraint, err := s.readOne("constraint", test.Constraint)
	if err != nil {
		return nil, err
	}
	if template.Object().GetKind() != "ConstraintTemplate" {
		return nil, template.Errorf("it is not a ConstraintTemplate")
	}
	if policies.Group(constraint) != "constraints.gatekeeper.sh" {
		return nil, constraint.Errorf("it is not a constraint")
	}
	expansions, err := s.readExpansions(test.Expansion)
	if err != nil {
		return nil, err
	}
	set, err := load.CompileContent(policies.Content{Documents: append(expansions, template, constraint)}, settings)
	if err != nil {
		return nil, err
	}
	return set, set.Notices.Err()
}

func (s *suite) readExpansions(name string) ([]document.Document, error) {
	if name == "" {
		return nil, nil
	}
	docs, err := s.read("expansion", name)
	for _, doc := range docs {
		if doc.Object().GetKind() != gatekeeper.ExpansionKind || policies.Group(doc) != "expansion.gatekeeper.sh" {
			return nil, doc.Errorf("it is not an ExpansionTemplate")
		}
	}
	return docs, err
}

func isExpansion(policy *policies.Policy) bool { return policy.Constraint == gatekeeper.ExpansionKind }

// runCase gives the violations, whatever their action, and an error for each assertion that they do not meet.
func (s *suite) runCase(ctx context.Context, set *policies.Set, testCase suiteCase) ([]string, error) {
	if len(testCase.Assertions) == 0 {
		return nil, errors.New("the case has no assertions")
	}
	object, err := s.readOne("object", testCase.Object)
	if err != nil {
		return nil, err
	}
	review, err := reviewOf(object)
	if err != nil {
		return nil, err
	}
	if isReview(object) {
		set = &policies.Set{Policies: slices.DeleteFunc(slices.Clone(set.Policies), isExpansion)} // gator expands only bare objects
	}

	var others []map[string]any
	for _, name := range testCase.Inventory {
		docs, err := s.read("inventory", name)
		if err != nil {
			return nil, err
		}
		for _, doc := range docs {
			others = append(others, doc.Object().Object)
		}
	}

	options := admission.Options{Policies: admission.Fixed(set), Point: policies.AtCheck, Cluster: inventory.Objects(others)}
	evaluator, err := admission.New(options)
	if err != nil {
		return nil, err
	}
	decision, err := evaluator.Validate(ctx, review)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", testCase.Object, err)
	}

	var messages []string
	for _, finding := range decision.Findings {
		fromExpansion := func(policy *policies.Policy) bool { return isExpansion(policy) && policy.Name == finding.Policy }
		if finding.Error && slices.ContainsFunc(set.Policies, fromExpansion) {
			return nil, errors.New(finding.String()) // it must not pass for the violation that the case expects
		}
		messages = append(messages, finding.Message)
	}
	var unmet []error
	for _, assertion := range testCase.Assertions {
		unmet = append(unmet, assertion.check(messages))
	}
	return messages, errors.Join(unmet...)
}

func isReview(doc document.Document) bool {
	return doc.Object().GroupVersionKind().GroupKind().String() == "AdmissionReview.admission.k8s.io"
}

// reviewOf wraps a bare object as gator does: with no operation, no user and no defaults.
func reviewOf(doc document.Document) ([]byte, error) {
	object := doc.Object()
	if isReview(doc) {
		return json.Marshal(object.Object)
	}

	request := map[string]any{"kind": metav1.GroupVersionKind(object.GroupVersionKind()), "object": object.Object}
	for key, value := range map[string]string{"name": object.GetName(), "namespace": object.GetNamespace()} {
		if value != "" {
			request[key] = value
		}
	}
	return json.Marshal(map[string]any{"request": request})
}

func (s *suite) path(name string) string { return filepath.Join(filepath.Dir(s.source.File), name) }

// fixtures lists the files of the cases' objects and inventory.
func (s *suite) fixtures() (files []string) {
	for _, test := range s.Tests {
		for _, testCase := range test.Cases {
			files = append(files, s.path(testCase.Object))
			for _, name := range testCase.Inventory {
				files = append(files, s.path(name))
			}
		}
	}
	return files
}

func (s *suite) read(key, name string) ([]document.Document, error) {
	return readBeside(s.source, key, name)
}

// readBeside reads the file that a test names under a key.
func readBeside(test document.Document, key, name string) ([]document.Document, error) {
	if name == "" {
		return nil, fmt.Errorf("%s: no file is named", key)
	}
	file := filepath.Join(filepath.Dir(test.File), name)
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return document.Objects(file, content)
}

func (s *suite) readOne(key, name string) (document.Document, error) {
	docs, err := s.read(key, name)
	if err != nil {
		return document.Document{}, err
	}
	if len(docs) != 1 {
		return document.Document{}, fmt.Errorf("%s: %s holds %d objects, and must hold one", key, name, len(docs))
	}
	return docs[0], nil
}
