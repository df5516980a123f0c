package gatekeeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/gatekeeper/internal/location"
	"postern.dev/postern/policies/internal/decode"
)

// A mutator is a compiled Assign, AssignImage, AssignMetadata or ModifySet. They differ in the change that they make.
type mutator struct {
	doc    document.Document
	policy *policies.Policy
	// claim has the location. Its objects are those of applyTo, whatever the match leaves of them.
	claim   location.Claim
	applyTo []applyTo
	tests   location.Tests
	change  func(*policies.Request) location.Change
	// provider is the one that it asks, if any.
	provider string
}

type mutatorSpec struct {
	ApplyTo    []applyTo       `json:"applyTo"`
	Match      constraintMatch `json:"match"`
	Location   string          `json:"location"`
	Parameters json.RawMessage `json:"parameters"`
}

const assignMetadata = "AssignMetadata"

// mutatorKinds read the parameters of each kind.
var mutatorKinds = map[string]func(*mutator, json.RawMessage, *config) error{
	"Assign":       (*mutator).readAssign,
	"AssignImage":  (*mutator).readAssignImage,
	assignMetadata: (*mutator).readAssignMetadata,
	"ModifySet":    (*mutator).readModifySet,
}

// compileMutators gives them in Gatekeeper's order, by kind and then by name, as one series.
func compileMutators(docs []document.Document, settings *config) (policies.Set, error) {
	mutators, err := inParallel(docs, func(doc document.Document) (*mutator, error) {
		m := &mutator{doc: doc, policy: newPolicy(doc)}
		return m, objectError(doc, m.compile(settings))
	})
	if err != nil {
		return policies.Set{}, err
	}

	var set policies.Set
	series := &policies.Series{MaxRounds: len(mutators) + 1}
	for _, m := range mutators {
		m.policy.Series = series
		notices := m.notices(mutators, settings)
		set.Notices = append(set.Notices, notices...)
		if len(m.policy.Rules) > 0 && notices.Err() == nil {
			set.Policies = append(set.Policies, m.policy)
		}
	}
	return set, sortPolicies(set.Policies, byKindAndName)
}

func (m *mutator) compile(settings *config) (err error) {
	var spec mutatorSpec
	if err := decodeSpec(m.doc, &spec); err != nil {
		return err
	}
	if m.claim.Location, err = location.Parse(spec.Location); err != nil {
		return fmt.Errorf("location: %w", err)
	}
	if m.claim.Location[0].Name == "metadata" && m.kind() != assignMetadata {
		return errors.New("location: only AssignMetadata can change metadata")
	}
	if err := mutatorKinds[m.kind()](m, spec.Parameters, settings); err != nil {
		return err
	}
	m.policy.Mutator = m
	m.policy.Places = func() []policies.Place { return []policies.Place{m.place()} }
	return m.route(spec, settings)
}

func (m *mutator) kind() string { return m.policy.Constraint }

// route gives the policy the requests that both applyTo and the match cover.
func (m *mutator) route(spec mutatorSpec, settings *config) error {
	rules, err := spec.Match.rules(nil)
	if err != nil {
		return fmt.Errorf("match: %w", err)
	}
	if m.kind() != assignMetadata {
		if err := checkApplyTo(spec.ApplyTo); err != nil {
			return err
		}
		m.applyTo, rules = spec.ApplyTo, narrow(rules, spec.ApplyTo)
	}
	for i := range rules {
		rules[i].Subresources = []string{""} // as in Gatekeeper's mutating webhook
		if len(rules[i].Operations) == 0 {
			rules[i].Operations = []string{match.Create, match.Update}
		}
	}
	m.policy.Rules = rules

	matcher, err := match.Compile(rules...)
	m.policy.Skip = func(_ policies.Phase, request *policies.Request) string {
		switch {
		case spec.Match.leavesOutSource(request):
			return "source"
		case strings.HasSuffix(request.Kind.Group, groupSuffix):
			return "kinds"
		case request.Operation != "" && settings.excludesFromMutation(request):
			return configReason
		}
		return mutatorMiss(matcher, request)
	}
	return err
}

// mutatorMiss is stricter than a constraint's match in two ways. The old object does not count,
// and a generated object, which has no operation, must be covered for both. The chain reports a match that fails.
func mutatorMiss(matcher match.Matcher, request *policies.Request) string {
	attributes, operations := request.Latest(), []string{request.Operation}
	if request.Operation == "" {
		operations = []string{match.Create, match.Update}
	}
	for _, attributes.Operation = range operations {
		if miss, err := matcher.Explain(attributes); miss != match.Matched && err == nil {
			return string(miss)
		}
	}
	return ""
}

// Run makes the change once. The chain repeats it for as long as other mutators make theirs.
func (m *mutator) Run(ctx context.Context, request *policies.Request) (policies.Result, error) {
	object := request.Member("object")
	if object == nil {
		return policies.Result{}, nil
	}
	edited, err := m.claim.Location.Edit(object, m.tests, m.change(request))
	changed := err == nil && !reflect.DeepEqual(edited, object)
	if trace := policies.TraceOf(ctx); trace != nil && err == nil {
		m.record(trace, changed)
	}
	if !changed {
		return policies.Result{}, err
	}
	return policies.Result{Object: edited}, nil
}

func (m *mutator) place() policies.Place {
	return policies.Place{File: m.doc.File, Line: m.doc.LineOf("spec", "location")}
}

// record shows the location, which is all the expression that a mutator has.
func (m *mutator) record(trace *policies.Trace, changed bool) {
	result := "nothing to change"
	switch {
	case changed:
		result = "changed"
		trace.Coverage.Reach(m.place())
	case len(m.tests) > 0:
		result = "nothing to change, or a path test failed"
	}
	if trace.Explain {
		trace.Add(policies.Expression{File: m.doc.File, Line: m.place().Line, Text: m.claim.Location.String(), Result: result})
	}
}

type pathTest struct {
	SubPath   string `json:"subPath"`
	Condition string `json:"condition"`
}

func (m *mutator) readPathTests(tests []pathTest) error {
	m.tests = location.Tests{}
	for _, test := range tests {
		path, err := location.Parse(test.SubPath)
		switch {
		case err != nil:
			return fmt.Errorf("pathTests: subPath: %w", err)
		case !m.claim.Location.StartsWith(path):
			return fmt.Errorf("pathTests: the location does not lead through %s", path)
		case test.Condition != "MustExist" && test.Condition != "MustNotExist":
			return fmt.Errorf("pathTests: %q is not MustExist or MustNotExist", test.Condition)
		}
		step, mustExist := len(path)-1, test.Condition == "MustExist"
		for otherStep, otherMustExist := range m.tests {
			if mustExist && !otherMustExist && otherStep <= step || !mustExist && otherMustExist && step <= otherStep {
				return fmt.Errorf("pathTests: no object can pass both %s on %s and the tests before it", test.Condition, path)
			}
		}
		m.tests[step] = mustExist
	}
	return nil
}

// notices says what the mutator will not do. As in Gatekeeper, of two that disagree about an object's schema neither runs.
func (m *mutator) notices(all []*mutator, settings *config) (notices policies.Notices) {
	for _, other := range all {
		at, mine, theirs := m.claim.Conflict(other.claim)
		if at != nil && overlap(m.applyTo, other.applyTo) {
			why := fmt.Sprintf("it takes %s for %s, and %s for %s", at, mine, describe(other.doc), theirs)
			notices = append(notices, policies.Unenforced(m.doc, describe(m.doc)+": "+why, "spec", "location"))
		}
	}
	warn := func(why string, field ...string) {
		notices = append(notices, policies.Warning(m.doc, describe(m.doc)+": "+why, slices.Concat([]string{"spec"}, field)...))
	}
	_, hasApplyTo := m.doc.Object().Object["spec"].(map[string]any)["applyTo"]
	switch {
	case m.kind() == assignMetadata && hasApplyTo:
		warn("this kind ignores applyTo: name the kinds under match.kinds", "applyTo")
	case slices.ContainsFunc(m.applyTo, applyTo.hasWildcard):
		warn(wildcardWarning, "applyTo")
	case len(m.policy.Rules) == 0:
		warn("it changes nothing, since match.kinds covers none of the kinds in applyTo", "match")
	}
	if m.provider != "" {
		notices = append(notices, settings.missingProviders(m.doc, m.provider)...)
	}
	return notices
}

// decodeParameters refuses a misspelt key, which the apiserver would drop.
func decodeParameters(parameters json.RawMessage, into any) error {
	if err := decode.Strictly(parameters, into); err != nil {
		return fmt.Errorf("parameters: %w", err)
	}
	return nil
}
