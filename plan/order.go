package plan

import (
	"cmp"
	"slices"
	"strings"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/kinds"
)

// DependsOnAnnotation lists, as "Kind/name" separated by commas, the objects
// that must be ready before the annotated one is applied.
const DependsOnAnnotation = "postern.dev/depends-on"

// A CycleError says that objects wait for each other.
type CycleError struct {
	// Path holds IDs. Each depends on the next, and the last is the first again.
	Path []string
}

func (e *CycleError) Error() string {
	return "dependency cycle: " + strings.Join(e.Path, " -> ")
}

// linkAnnotated makes items wait for what their annotations name: among themselves if it is there, and otherwise in fallback.
func linkAnnotated(items, fallback []*item) {
	field := "metadata.annotations" + keySegment(DependsOnAnnotation)
	for _, it := range items {
		for _, reference := range commaList(it.annotation(DependsOnAnnotation)) {
			kind, name, wellFormed := strings.Cut(reference, "/")
			found := matching(items, kind, name)
			if len(found) == 0 {
				found = matching(fallback, kind, name)
			}

			if !wellFormed {
				it.invalid(field, "%q is not Kind/name", reference)
			} else if len(found) == 0 {
				it.invalid(field, "there is no %s", reference)
			}
			// Of an object that is applied twice, only the first time can come before this one.
			if slices.ContainsFunc(found, func(other *item) bool { return other.replaced }) {
				found = slices.DeleteFunc(found, func(other *item) bool { return other.timing.phase > it.timing.phase })
			}
			it.dependsOn = append(it.dependsOn, found...)
		}
	}
}

func matching(items []*item, kind, name string) (found []*item) {
	for _, it := range items {
		if it.name == name && matchesKind(kind, it.gvk) {
			found = append(found, it)
		}
	}
	return found
}

// sorted orders items by kind, ties as written, and moves each one's dependencies ahead of it. It stops at the first cycle.
func sorted(items []*item) []*item {
	slices.SortStableFunc(items, func(a, b *item) int { return cmp.Compare(kinds.Rank(a.gvk.Kind), kinds.Rank(b.gvk.Kind)) })
	pending := make(map[*item]bool, len(items))
	for _, it := range items {
		pending[it] = true
	}

	var ordered []*item
	var visit func(path, next []*item) bool
	visit = func(path, next []*item) bool {
		for _, it := range next {
			if !pending[it] {
				continue
			}
			if start := slices.Index(path, it); start >= 0 {
				reportCycle(append(path[start:], it))
				return false
			}
			if !visit(append(path, it), slices.Concat(it.dependsOn, it.follows)) {
				return false
			}
			pending[it] = false
			ordered = append(ordered, it)
		}
		return true
	}
	visit(nil, items)
	return ordered
}

func reportCycle(path []*item) {
	cycle := &CycleError{}
	for _, it := range path {
		cycle.Path = append(cycle.Path, it.id)
	}

	if origin := path[0].Origin.String(); origin != "" {
		path[0].report.add(fault.Invalid.Errorf("%s: %w", origin, cycle))
	} else {
		path[0].report.add(fault.Invalid.Wrap(cycle))
	}
}
