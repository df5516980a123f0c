package plan

import (
	"cmp"
	"slices"
	"strings"

	"postern.dev/postern/internal/fault"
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

// kindOrder puts what limits pods, then what pods use, before the pods. Other
// kinds follow, and webhooks come last so that they block none of the rest.
var kindOrder = []string{
	"CustomResourceDefinition", "ResourceGraphDefinition", "ResourceQuota", "LimitRange", "NetworkPolicy", "PriorityClass",
	"ServiceAccount", "ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding",
	"Secret", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim", "Service",
	"StatefulSet", "DaemonSet", "Deployment", "ReplicaSet", "ReplicationController", "Pod", "Job", "CronJob",
	otherKinds, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration",
}

const otherKinds = "*"

func rank(it *item) int {
	if i := slices.Index(kindOrder, it.gvk.Kind); i >= 0 {
		return i
	}
	return slices.Index(kindOrder, otherKinds)
}

func (p *planner) order() {
	p.linkAnnotated(p.shared, p.shared)
	p.linkAnnotated(p.items, p.items, p.shared)
	p.linkShared()
	p.orderHooks()
	p.shared = p.sorted(p.shared)
	p.items = p.sorted(p.items)
}

// linkAnnotated looks for each named dependency in one set after another.
func (p *planner) linkAnnotated(items []*item, sets ...[]*item) {
	field := "metadata.annotations" + keySegment(DependsOnAnnotation)
	for _, it := range items {
		for _, reference := range commaList(it.annotation(DependsOnAnnotation)) {
			kind, name, wellFormed := strings.Cut(reference, "/")
			var found []*item
			for i := 0; i < len(sets) && len(found) == 0; i++ {
				for _, candidate := range sets[i] {
					if candidate.name == name && matchesKind(kind, candidate.gvk) {
						found = append(found, candidate)
					}
				}
			}
			if !wellFormed {
				p.invalid(it, field, "%q is not Kind/name", reference)
			} else if len(found) == 0 {
				p.invalid(it, field, "there is no %s", reference)
			}
			it.dependsOn = append(it.dependsOn, found...)
		}
	}
}

// sorted orders items by kind, ties as written, and moves each one's
// dependencies ahead of it.
func (p *planner) sorted(items []*item) []*item {
	slices.SortStableFunc(items, func(a, b *item) int { return cmp.Compare(rank(a), rank(b)) })
	pending := make(map[*item]bool, len(items))
	for _, it := range items {
		pending[it] = true
	}
	var ordered, path []*item
	var visit func(*item) bool
	visit = func(it *item) bool {
		if !pending[it] {
			return true
		}
		if start := slices.Index(path, it); start >= 0 {
			p.reportCycle(append(path[start:], it))
			return false
		}
		path = append(path, it)
		for _, dependency := range it.dependsOn {
			if !visit(dependency) {
				return false
			}
		}
		path, pending[it], ordered = path[:len(path)-1], false, append(ordered, it)
		return true
	}
	for _, it := range items {
		if !visit(it) {
			break
		}
	}
	return ordered
}

func (p *planner) reportCycle(path []*item) {
	cycle := &CycleError{}
	for _, it := range path {
		cycle.Path = append(cycle.Path, it.id)
	}
	if origin := path[0].Origin.String(); origin != "" {
		p.problems = append(p.problems, fault.Invalid.Errorf("%s: %w", origin, cycle))
	} else {
		p.problems = append(p.problems, fault.Invalid.Wrap(cycle))
	}
}
