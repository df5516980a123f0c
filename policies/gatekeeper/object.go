package gatekeeper

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/internal/decode"
)

// newPolicy starts the policy of a constraint, a mutator or an ExpansionTemplate.
func newPolicy(doc document.Document) *policies.Policy {
	return &policies.Policy{
		Name:           doc.Object().GetName(),
		Constraint:     doc.Object().GetKind(),
		File:           doc.File,
		Line:           doc.Line,
		Action:         policies.Deny,
		OnError:        policies.Reject,
		SeesExpansions: true,
	}
}

// decodeSpec refuses an object with no name, or with a key that the apiserver would drop.
func decodeSpec(doc document.Document, spec any) error {
	for _, key := range slices.Sorted(maps.Keys(doc.Object().Object)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, key) {
			return fmt.Errorf("unknown field %q: settings go under spec", key)
		}
	}
	if doc.Object().GetName() == "" {
		return errors.New("it has no name")
	}
	return decode.Strictly(doc.Object().Object["spec"], spec)
}

func describe(doc document.Document) string {
	return doc.Object().GetKind() + " " + doc.Object().GetName()
}

// objectError says where an error is, if there is one.
func objectError(doc document.Document, err error) error {
	if err == nil {
		return nil
	}
	return doc.Errorf("%s: %v", describe(doc), err)
}

func byNameAndKind(a, b *policies.Policy) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Constraint, b.Constraint))
}

func byKindAndName(a, b *policies.Policy) int {
	return cmp.Or(cmp.Compare(a.Constraint, b.Constraint), cmp.Compare(a.Name, b.Name))
}

// sortPolicies also refuses an object that comes twice.
func sortPolicies(list []*policies.Policy, compare func(a, b *policies.Policy) int) error {
	slices.SortStableFunc(list, compare)
	for i := 1; i < len(list); i++ {
		if a, b := list[i-1], list[i]; compare(a, b) == 0 {
			return fmt.Errorf("%s:%d: %s %s is already at %s:%d", b.File, b.Line, b.Constraint, b.Name, a.File, a.Line)
		}
	}
	return nil
}
