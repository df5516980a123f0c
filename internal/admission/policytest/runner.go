package policytest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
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

func (r *Report) addSuite(ctx context.Context, s *suite, only *regexp.Regexp) {
	for i, test := range s.Tests {
		compile := sync.OnceValues(func() (*policies.Set, error) { return s.compile(test) })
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

func (s *suite) compile(test suiteTest) (*policies.Set, error) {
	if test.Expansion != "" {
		return nil, errors.New("expansion: ExpansionTemplate is not supported; postern check applies Pod policies to workloads by itself")
	}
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
	set, err := load.CompileContent(policies.Content{Documents: []document.Document{template, constraint}}, policies.Settings{})
	if err == nil && len(set.Policies) == 0 {
		return nil, constraint.Errorf("it is not a constraint")
	}
	return set, err
}

// runCase gives the violations, whatever their action, and an error for each assertion that they do not meet.
func (s *suite) runCase(ctx context.Context, set *policies.Set, testCase suiteCase) ([]string, error) {
	if len(testCase.Assertions) == 0 {
		return nil, errors.New("the case has no assertions")
	}
	review, err := s.review(testCase.Object)
	if err != nil {
		return nil, err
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
		messages = append(messages, finding.Message)
	}
	var unmet []error
	for _, assertion := range testCase.Assertions {
		unmet = append(unmet, assertion.check(messages))
	}
	return messages, errors.Join(unmet...)
}

// review wraps a bare object as gator does: with no operation, no user and no defaults.
func (s *suite) review(name string) ([]byte, error) {
	doc, err := s.readOne("object", name)
	if err != nil {
		return nil, err
	}
	object := doc.Object()
	kind := object.GroupVersionKind()
	if kind.Group == "admission.k8s.io" && kind.Kind == "AdmissionReview" {
		return json.Marshal(object.Object)
	}

	request := map[string]any{"kind": metav1.GroupVersionKind(kind), "object": object.Object}
	for key, value := range map[string]string{"name": object.GetName(), "namespace": object.GetNamespace()} {
		if value != "" {
			request[key] = value
		}
	}
	return json.Marshal(map[string]any{"request": request})
}

func (s *suite) read(key, name string) ([]document.Document, error) {
	if name == "" {
		return nil, fmt.Errorf("%s: no file is named", key)
	}
	file := filepath.Join(filepath.Dir(s.source.File), name)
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
