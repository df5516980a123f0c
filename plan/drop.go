package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// dropUnwanted removes the objects that the options drop, and the NetworkPolicies and routes that they do not allow. It returns them.
func (p *planner) dropUnwanted() (removed []*item) {
	protection := p.options.protection()
	used := make([]bool, len(p.options.Drop))
	p.env.items = slices.DeleteFunc(p.env.items, func(it *item) bool {
		if it.trusted {
			return false
		}
		listed := false
		for i, pattern := range p.options.Drop {
			if matchesDrop(pattern, it) {
				listed, used[i] = true, true
			}
		}

		switch {
		case listed:
			it.lost("", "dropped: the blueprint's drop names it")
		// Policies add up, so a pull request's own could open what the blueprint's has closed.
		case it.is(networkingGroup, "NetworkPolicy") && !p.catalog.allows(it.gvk):
			it.lost("", "dropped: NetworkPolicy is not in the blueprint's allowedKinds")
		case protection.whyUnprotected(it) != "":
			it.lost("", "dropped: %s", protection.whyUnprotected(it))
		default:
			return false
		}
		removed = append(removed, it)
		return true
	})

	for i, pattern := range p.options.Drop {
		if !used[i] { // Not an error: a pull request may remove the object.
			p.report.changes = append(p.report.changes, Change{Object: pattern, Message: fmt.Sprintf("drop[%d] matches no object", i)})
		}
	}
	return removed
}

func matchesDrop(pattern string, it *item) bool {
	kind, name, named := strings.Cut(pattern, "/")
	sameName, _ := path.Match(name, it.name) // a malformed pattern matches nothing, which is reported
	return matchesKind(kind, it.gvk) && (!named || sameName)
}

// offerDrop ends a refusal with the way past it.
func offerDrop(it *item) string {
	if it.trusted {
		return ""
	}
	return fmt.Sprintf("; to deploy without it, add %s/%s to the blueprint's drop", it.gvk.Kind, it.name)
}
