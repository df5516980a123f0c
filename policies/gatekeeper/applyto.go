package gatekeeper

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
)

// An applyTo names exactly the kinds that a mutator or an ExpansionTemplate is written for.
type applyTo struct {
	Groups     []string `json:"groups"`
	Versions   []string `json:"versions"`
	Kinds      []string `json:"kinds"`
	Operations []string `json:"operations"`
}

const wildcardWarning = "applyTo takes no wildcard, so * covers nothing: name each group, version and kind"

func checkApplyTo(entries []applyTo) error {
	if len(entries) == 0 {
		return errors.New("it has no applyTo")
	}
	for _, entry := range entries {
		if len(entry.Groups) == 0 || len(entry.Versions) == 0 || len(entry.Kinds) == 0 {
			return errors.New("applyTo: each entry needs groups, versions and kinds")
		}
		for _, operation := range entry.Operations {
			if !slices.Contains([]string{match.Create, match.Update, match.Any}, operation) {
				return fmt.Errorf("applyTo: operations: %q is not CREATE, UPDATE or *", operation)
			}
		}
	}
	return nil
}

func (a applyTo) hasWildcard() bool {
	return slices.Contains(slices.Concat(a.Groups, a.Versions, a.Kinds), match.Any)
}

func (a applyTo) covers(kind schema.GroupVersionKind) bool {
	return slices.Contains(a.Groups, kind.Group) && slices.Contains(a.Versions, kind.Version) && slices.Contains(a.Kinds, kind.Kind)
}

func (a applyTo) operations() []string {
	return allowed([]string{match.Create, match.Update}, a.Operations)
}

// narrow confines rules to the entries. It gives none if nothing is left.
func narrow(rules match.Rules, entries []applyTo) (narrowed match.Rules) {
	for _, entry := range entries {
		for _, rule := range rules {
			rule.Groups, rule.Kinds = allowed(entry.Groups, rule.Groups), allowed(entry.Kinds, rule.Kinds)
			rule.Versions = allowed(entry.Versions, nil)
			if len(entry.Operations) > 0 {
				rule.Operations = entry.operations()
			}
			if len(rule.Groups) > 0 && len(rule.Versions) > 0 && len(rule.Kinds) > 0 {
				narrowed = append(narrowed, rule)
			}
		}
	}
	return narrowed
}

// allowed gives those of some exact names that pass a rule's list.
func allowed(names, list []string) []string {
	all := len(list) == 0 || slices.Contains(list, match.Any)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == match.Any || !all && !slices.Contains(list, name) })
}

// overlap reports whether some request is covered by both.
func overlap(these, those []applyTo) bool {
	share := func(a, b []string) bool {
		return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
	}
	for _, a := range these {
		for _, b := range those {
			if share(a.Groups, b.Groups) && share(a.Versions, b.Versions) && share(a.Kinds, b.Kinds) && share(a.operations(), b.operations()) {
				return true
			}
		}
	}
	return false
}
