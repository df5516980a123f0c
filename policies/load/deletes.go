package load

import (
	"fmt"
	"slices"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/policies"
)

// borrowedDeletes warns of each constraint that will be sent deletes because another policy asks for them. As in Gatekeeper,
// a constraint judges the old object of any DELETE that arrives, so an object that violates it could no longer be deleted.
func borrowedDeletes(all []*policies.Policy) policies.Notices {
	var notices policies.Notices
	for _, constraint := range all {
		if constraint.Constraint == "" || constraint.Action != policies.Deny {
			continue
		}
		asker := slices.IndexFunc(all, func(other *policies.Policy) bool {
			return other.Action != "" && bringsDeletes(other.Rules, constraint.Rules)
		})
		if asker < 0 {
			continue
		}
		message := fmt.Sprintf("%s %s also judges the deletes that %s asks for, and denies those of objects that violate it: "+
			"list the operations that it is for in its template, or in policy.constraintOperations",
			constraint.Constraint, constraint.Name, all[asker].Name)
		notices = append(notices, policies.Notice{File: constraint.File, Line: constraint.Line, Message: message})
	}
	return notices
}

// bringsDeletes reports whether some rules ask for deletes of a kind that others cover without naming any operation.
func bringsDeletes(asking, covering match.Rules) bool {
	for _, asks := range asking {
		if !slices.Contains(asks.Operations, match.Delete) && !slices.Contains(asks.Operations, match.Any) {
			continue
		}
		for _, covers := range covering {
			sameKind := overlap(asks.Kinds, covers.Kinds) && overlap(asks.Resources, plurals(covers.Kinds))
			if len(covers.Operations) == 0 && overlap(asks.Groups, covers.Groups) && sameKind {
				return true
			}
		}
	}
	return false
}

// plurals names the resources of some kinds, as policies in CEL do. A kind that is not built in could be any resource.
func plurals(names []string) (resources []string) {
	for _, name := range names {
		builtin := kinds.Named(name)
		if len(builtin) == 0 {
			return []string{match.Any}
		}
		resources = append(resources, builtin[0].Plural)
	}
	return resources
}

func overlap(a, b []string) bool {
	coversAll := func(values []string) bool { return len(values) == 0 || slices.Contains(values, match.Any) }
	return coversAll(a) || coversAll(b) || slices.ContainsFunc(a, func(value string) bool { return slices.Contains(b, value) })
}
