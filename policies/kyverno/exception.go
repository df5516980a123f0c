package kyverno

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

// An exception is a PolicyException. Each of Kyverno's two groups has its own, for its own policies.
type exception struct {
	doc  document.Document
	used bool
	// reach, if set, is the only namespace whose objects it excuses.
	reach string

	// Of policies.kyverno.io. reads has what the conditions read from the cluster.
	spec       exceptionSpec
	conditions []*cel.Expression
	reads      *Program

	// Of kyverno.io.
	rules ruleExceptionSpec
}

func (l *loader) addException(doc document.Document) error {
	if policies.Group(doc) == RulesGroup {
		return l.addRuleException(doc)
	}
	spec, err := readSpec[exceptionSpec](l, doc)
	if err != nil {
		return err
	}
	c := clusterEnvironment.Compiler(doc)
	e := &exception{doc: doc, reach: l.reachOf(doc), spec: *spec, conditions: c.Conditions("spec.matchConditions", spec.MatchConditions)}
	_, e.reads = l.newPolicy(doc)
	ok, err := l.accept(doc, c, e.reads)
	if ok && e.reach != "" && len(e.reads.policy.Inventory) > 0 {
		l.refuse(doc, "it reaches only its own namespace, so its conditions may not read the cluster", "spec.matchConditions")
		return nil
	}
	if ok {
		l.exceptions = append(l.exceptions, e)
	}
	return err
}

func (l *loader) addRuleException(doc document.Document) error {
	spec, err := readSpec[ruleExceptionSpec](l, doc)
	if err != nil {
		return err
	}
	if err := spec.Match.check(); err != nil {
		return doc.Errorf("%s: spec.match: %v", describe(doc), err)
	}
	if isSet(spec.Conditions) {
		l.refuse(doc, "its conditions are JMESPath, so it excuses nothing", "spec.conditions")
		return nil
	}
	// Kyverno does not test an exception's operations.
	for _, filters := range [][]filter{spec.Match.Any, spec.Match.All} {
		for i := range filters {
			filters[i].Resources.Operations = nil
		}
	}
	l.exceptions = append(l.exceptions, &exception{doc: doc, reach: l.reachOf(doc), rules: *spec})
	return nil
}

func (l *loader) warnOfUnusedExceptions() {
	for _, e := range l.exceptions {
		if !e.used {
			l.set.Notices = append(l.set.Notices, policies.Warning(e.doc, describe(e.doc)+": it names no policy or rule that is loaded"))
		}
	}
}

// exceptionsFor finds those of a ValidatingPolicy or a MutatingPolicy, and adds what they read to its program.
func (l *loader) exceptionsFor(doc document.Document, program *Program) []*exception {
	var found []*exception
	wanted := policyRef{Name: doc.Object().GetName(), Kind: doc.Object().GetKind()}
	for _, e := range l.exceptions {
		if !slices.Contains(e.spec.PolicyRefs, wanted) {
			continue
		}
		e.used, found = true, append(found, e)
		policy, reads := program.policy, e.reads.policy
		policy.Inventory = policies.MergeNeeds(policy.Inventory, reads.Inventory)
		policy.ReadsNamespace = policy.ReadsNamespace || reads.ReadsNamespace
		policy.Authorizes = policy.Authorizes || reads.Authorizes
		maps.Copy(program.kinds, e.reads.kinds)
	}
	return found
}

// exceptionsForRule is exceptionsFor for one rule of a ClusterPolicy. A generated rule goes by its own name.
func (l *loader) exceptionsForRule(policy *policies.Policy, rule string) []*exception {
	var found []*exception
	for _, e := range l.exceptions {
		names := func(ref ruleRef) bool { return ref.PolicyName == policy.Name && anyWildcard(ref.RuleNames, rule) }
		if slices.ContainsFunc(e.rules.Exceptions, names) {
			e.used, found = true, append(found, e)
			e.rules.Match.declare(policy)
		}
	}
	return found
}

// covers tests an exception of kyverno.io. One that cannot be tested excuses nothing.
func (e *exception) covers(ctx context.Context, request *policies.Request) bool {
	if request.Point == policies.AtScan && isOff(e.rules.Background) || !policies.Reaches(e.reach, &request.Attributes) {
		return false
	}
	covered, err := e.rules.Match.selects(ctx, request)
	return covered && err == nil
}

// excuse points to the exception for a reason, since Kyverno's have none.
func (e *exception) excuse() policies.Excuse {
	return policies.Excuse{Exception: nameOf(e.doc), Reason: "the " + exceptionKind + " at " + e.doc.Position()}
}

// shown describes the exception for a list of them.
func (e *exception) shown() policies.Exception {
	shown := policies.Exception{
		Name: nameOf(e.doc), Reason: "Kyverno's " + exceptionKind, Images: e.spec.Images, Namespace: e.reach, File: e.doc.File, Line: e.doc.Line,
	}
	for _, policy := range e.spec.PolicyRefs {
		shown.Policies = append(shown.Policies, policy.Name)
	}
	for _, policy := range e.rules.Exceptions {
		shown.Policies = append(shown.Policies, policy.PolicyName+" ("+strings.Join(policy.RuleNames, ", ")+")")
	}
	return shown
}

// reportedStatus is Skip, unless the exception with the highest priority asks for Pass.
func reportedStatus(matched []*exception) Status {
	first := slices.MaxFunc(matched, func(a, b *exception) int { return a.priority() - b.priority() })
	if first.spec.ReportResult == string(Pass) {
		return Pass
	}
	return Skip
}

func (e *exception) priority() int {
	priority, _ := strconv.Atoi(e.doc.Object().GetLabels()["polex.kyverno.io/priority"])
	return max(priority, 0)
}

// An allowance is what some exceptions allow without excusing the whole request. The policy reads it as exceptions.
type allowance struct{ images, values []string }

func allowanceOf(matched []*exception) (a allowance) {
	for _, e := range matched {
		a.images, a.values = append(a.images, e.spec.Images...), append(a.values, e.spec.AllowedValues...)
	}
	return a
}

func (a allowance) isEmpty() bool { return len(a.images)+len(a.values) == 0 }

func (a allowance) value() ref.Val {
	return types.DefaultTypeAdapter.NativeToValue(map[string][]string{"allowedImages": a.images, "allowedValues": a.values})
}
