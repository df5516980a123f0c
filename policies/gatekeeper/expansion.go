package gatekeeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
)

// ExpansionKind is the Constraint of a policy that generates objects for the constraints to judge.
const ExpansionKind = "ExpansionTemplate"

// An expansion is a compiled ExpansionTemplate: a validator that finds nothing itself.
type expansion struct {
	doc    document.Document
	policy *policies.Policy
	spec   expansionSpec
}

type expansionSpec struct {
	ApplyTo           []applyTo               `json:"applyTo"`
	TemplateSource    string                  `json:"templateSource"`
	GeneratedGVK      metav1.GroupVersionKind `json:"generatedGVK"`
	EnforcementAction string                  `json:"enforcementAction"`
}

// compileExpansions leaves out those that lead back to themselves, as Gatekeeper does.
func compileExpansions(docs []document.Document, settings *config) (policies.Set, error) {
	expansions, err := inParallel(docs, func(doc document.Document) (*expansion, error) {
		e := &expansion{doc: doc, policy: newPolicy(doc)}
		return e, objectError(doc, e.compile(settings))
	})
	if err != nil {
		return policies.Set{}, err
	}

	var set policies.Set
	for _, e := range expansions {
		if slices.ContainsFunc(e.spec.ApplyTo, applyTo.hasWildcard) {
			set.Notices = append(set.Notices, policies.Warning(e.doc, describe(e.doc)+": "+wildcardWarning, "spec", "applyTo"))
		}
		if e.leadsTo(e, expansions, map[*expansion]bool{}) {
			why := ": what it generates is expanded, in turn, to a kind that it applies to"
			set.Notices = append(set.Notices, policies.Unenforced(e.doc, describe(e.doc)+why, "spec", "generatedGVK"))
		} else if len(e.policy.Rules) > 0 {
			set.Policies = append(set.Policies, e.policy)
		}
	}
	return set, sortPolicies(set.Policies, byKindAndName)
}

func (e *expansion) compile(settings *config) error {
	if err := decodeSpec(e.doc, &e.spec); err != nil {
		return err
	}
	if err := e.spec.check(); err != nil {
		return err
	}
	policy := e.policy
	policy.Validator = e
	policy.Rules = narrow(match.Rules{{Gatekeeper: true, Subresources: []string{""}}}, e.spec.ApplyTo)
	policy.Skip = func(_ policies.Phase, request *policies.Request) string {
		if settings.excludes(request) {
			return configReason
		}
		return ""
	}
	// An object that cannot be expanded is denied. Whether the webhook fails closed is left to the constraints.
	policy.ErrorsAreViolations = true
	if e.spec.EnforcementAction != "deny" {
		policy.OnError = policies.AuditError
	}
	return nil
}

func (s expansionSpec) check() error {
	switch {
	case s.TemplateSource == "":
		return errors.New("it has no templateSource")
	case s.GeneratedGVK.Version == "" || s.GeneratedGVK.Kind == "":
		return errors.New("generatedGVK: it needs a version and a kind")
	case s.EnforcementAction != "" && gatekeeperActions[s.EnforcementAction] == "":
		return fmt.Errorf("enforcementAction: %q is not deny, warn or dryrun", s.EnforcementAction)
	case slices.ContainsFunc(s.ApplyTo, func(entry applyTo) bool { return len(entry.Operations) > 0 }):
		return errors.New("applyTo: only a mutator takes operations")
	}
	return checkApplyTo(s.ApplyTo)
}

// leadsTo reports whether the target would expand what this one generates, at once or after others have.
func (e *expansion) leadsTo(target *expansion, all []*expansion, seen map[*expansion]bool) bool {
	seen[e] = true
	covers := func(entry applyTo) bool { return entry.covers(schema.GroupVersionKind(e.spec.GeneratedGVK)) }
	return slices.ContainsFunc(all, func(next *expansion) bool {
		return slices.ContainsFunc(next.spec.ApplyTo, covers) && (next == target || !seen[next] && next.leadsTo(target, all, seen))
	})
}

// Run generates the object. As in Gatekeeper it gets no defaults, and its name is the owner's with its kind added.
func (e *expansion) Run(_ context.Context, request *policies.Request) (policies.Result, error) {
	owner := unstructured.Unstructured{Object: request.Member("object")}
	if request.Operation == match.Delete {
		owner.Object = request.Member("oldObject")
	}
	template := object.Map(owner.Object, strings.Split(e.spec.TemplateSource, ".")...)
	if template == nil {
		return policies.Result{}, fmt.Errorf("the %s has no template at %s", request.Kind.Kind, e.spec.TemplateSource)
	}

	generated := unstructured.Unstructured{Object: object.Copy(template)}
	generated.SetGroupVersionKind(schema.GroupVersionKind(e.spec.GeneratedGVK))
	generated.SetName(strings.ToLower(owner.GetName() + "-" + generated.GetKind()))
	if namespace := namespaceOf(request); namespace != "" {
		generated.SetNamespace(namespace)
	}
	addOwner(&generated, &owner)
	return policies.Result{Expansion: &policies.Expansion{
		Object: generated.Object,
		Field:  e.spec.TemplateSource,
		Prefix: "[Implied by " + e.policy.Name + "] ",
		Action: gatekeeperActions[e.spec.EnforcementAction],
	}}, nil
}

func addOwner(generated, owner *unstructured.Unstructured) {
	references := generated.GetOwnerReferences()
	isOwner := func(reference metav1.OwnerReference) bool {
		return reference.APIVersion == owner.GetAPIVersion() && reference.Kind == owner.GetKind() && reference.Name == owner.GetName()
	}
	if owner.GetName() != "" && !slices.ContainsFunc(references, isOwner) {
		added := metav1.OwnerReference{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName()}
		generated.SetOwnerReferences(append(references, added))
	}
}
