// Package kyverno is the dialect of Kyverno's policies in CEL: ValidatingPolicy, MutatingPolicy, ClusterPolicy and Policy
// with validate.cel, and their exceptions. It names every other kind and rule of Kyverno's as not enforced.
//
// Start at [Dialect]. Each policy becomes a [Program]: its rules as they were written, and those that are
// generated from them for workloads (workload.go). library.go lists the functions that Kyverno adds to CEL.
package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/internal/decode"
)

// Kyverno's API groups.
const (
	RulesGroup    = "kyverno.io"
	PoliciesGroup = "policies.kyverno.io"
)

const exceptionKind = "PolicyException"

// Dialect compiles Kyverno's objects.
var Dialect = policies.Dialect{Reads: reads, Compile: compile}

// reads leaves out a Test, which Kyverno's CLI takes in any group.
func reads(doc document.Document) bool {
	return IsGroup(policies.Group(doc)) && doc.Object().GetKind() != "Test"
}

// IsGroup reports whether an API group holds Kyverno's policies.
func IsGroup(group string) bool { return group == RulesGroup || group == PoliciesGroup }

// A loader gathers one set.
type loader struct {
	settings   policies.Settings
	others     []document.Document
	confined   map[string]bool
	exceptions []*exception
	set        policies.Set
}

func compile(content policies.Content, settings policies.Settings) (policies.Set, error) {
	l := &loader{settings: settings, others: content.Others, confined: content.Confined}
	errs := []error{checkNames(content.Documents)}
	for _, doc := range content.Documents {
		if doc.Object().GetKind() == exceptionKind {
			errs = append(errs, l.addException(doc))
		}
	}
	for _, doc := range content.Documents {
		if doc.Object().GetKind() != exceptionKind {
			errs = append(errs, l.addPolicy(doc))
		}
	}
	l.warnOfUnusedExceptions()
	for _, e := range l.exceptions {
		l.set.DialectExceptions = append(l.set.DialectExceptions, e.shown())
	}
	slices.SortStableFunc(l.set.Policies, func(a, b *policies.Policy) int { return cmp.Compare(a.Name, b.Name) })
	return l.set, errors.Join(errs...)
}

func checkNames(docs []document.Document) error {
	var errs []error
	seen := map[string]document.Document{}
	for _, doc := range docs {
		key := policies.Group(doc) + " " + describe(doc)
		switch first, twice := seen[key]; {
		case doc.Object().GetName() == "":
			errs = append(errs, doc.Errorf("%s needs metadata.name", doc.Object().GetKind()))
		case twice:
			errs = append(errs, doc.Errorf("%s is already defined at %s", describe(doc), first.Position()))
		default:
			seen[key] = doc
		}
	}
	return errors.Join(errs...)
}

func (l *loader) addPolicy(doc document.Document) error {
	kind := doc.Object().GetKind()
	switch strings.TrimPrefix(kind, "Namespaced") + "." + policies.Group(doc) {
	case "ValidatingPolicy." + PoliciesGroup:
		return l.addValidating(doc)
	case "MutatingPolicy." + PoliciesGroup:
		return l.addMutating(doc)
	case "ClusterPolicy." + RulesGroup, "Policy." + RulesGroup:
		return l.addRules(doc)
	}
	reason := unsupportedKinds[strings.TrimPrefix(kind, "Namespaced")]
	l.refuse(doc, cmp.Or(reason, "Postern does not run this kind"), "kind")
	return nil
}

var unsupportedKinds = map[string]string{
	"GeneratingPolicy":      "Postern does not generate objects from policies; write a capability",
	"DeletingPolicy":        "Postern does not clean up objects; write a capability with a schedule",
	"CleanupPolicy":         "Postern does not clean up objects; write a capability with a schedule",
	"ClusterCleanupPolicy":  "Postern does not clean up objects; write a capability with a schedule",
	"ImageValidatingPolicy": "Postern does not do image verification",
	"GlobalContextEntry":    "Postern has no globalContext; read the cluster with resource.List",
}

// refuse names something in a document as not enforced.
func (l *loader) refuse(doc document.Document, reason, field string) {
	notice := policies.Notice{File: doc.File, Line: doc.LineOfField(field), Message: describe(doc) + ": " + reason, Unenforced: true}
	l.set.Notices = append(l.set.Notices, notice)
}

func describe(doc document.Document) string { return doc.Object().GetKind() + " " + nameOf(doc) }

// nameOf is namespace/name for a namespaced kind.
func nameOf(doc document.Document) string { return path.Join(namespaceOf(doc), doc.Object().GetName()) }

// namespaceOf is the only namespace that a policy judges, or "".
func namespaceOf(doc document.Document) string {
	kind := doc.Object().GetKind()
	if kind == "Policy" || kind == exceptionKind || strings.HasPrefix(kind, "Namespaced") {
		return cmp.Or(doc.Object().GetNamespace(), "default")
	}
	return ""
}

// reachOf is the only namespace that an object of the cluster may bear on or read, or "".
func (l *loader) reachOf(doc document.Document) string {
	if l.confined[doc.File] {
		return namespaceOf(doc)
	}
	return ""
}

// readSpec names an unknown field as not enforced, and goes on without it.
func readSpec[T any](l *loader, doc document.Document) (*T, error) {
	l.set.Notices = append(l.set.Notices, policies.UnknownFields[T](doc)...)
	spec := new(T)
	if err := decode.Loosely(doc.Object().Object["spec"], spec); err != nil {
		return nil, doc.Errorf("%s: spec: %v", describe(doc), err)
	}
	return spec, nil
}

// newPolicy starts a policy and its program.
func (l *loader) newPolicy(doc document.Document) (*policies.Policy, *Program) {
	const prefix = "policies.kyverno.io/"
	annotations := doc.Object().GetAnnotations()
	policy := &policies.Policy{
		Name: nameOf(doc), File: doc.File, Line: doc.Line,
		Title: annotations[prefix+"title"], Description: strings.TrimSpace(annotations[prefix+"description"]),
		Category: annotations[prefix+"category"], Severity: annotations[prefix+"severity"],
	}
	program := &Program{
		Unscored: annotations[prefix+"scored"] == "false",
		policy:   policy, namespace: namespaceOf(doc), settings: l.settings, kinds: map[resourceName]kinds.Kind{},
	}
	return policy, program
}

// add finishes a policy. One that is turned off at admission is still judged by check, which only reports.
func (l *loader) add(program *Program, admission, background *bool) {
	policy := program.policy
	if program.namespace != "" {
		for i := range policy.Rules {
			policy.Rules[i].Namespaces, policy.Rules[i].Scope = []string{program.namespace}, "Namespaced"
		}
	}
	policy.Actions = map[policies.Point]policies.Action{
		policies.AtAdmission: policy.Action, policies.AtScan: policy.Action, policies.AtCheck: policy.Action,
	}
	if isOff(admission) {
		policy.Action, policy.Actions[policies.AtAdmission], policy.Actions[policies.AtCheck] = "", "", policies.Audit
	}
	if isOff(background) {
		policy.Actions[policies.AtScan] = ""
	}
	policy.Skip = program.skip
	l.set.Policies = append(l.set.Policies, policy)
}

// item is the field of a list's item.
func item(list string, index int) string { return fmt.Sprintf("%s[%d]", list, index) }
