package ready

import (
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
)

// KroInstanceLabel holds, on each child, the UID of the instance that made it.
const KroInstanceLabel = "kro.run/instance-id"

// KroFinalizer is on every instance that kro has reconciled.
const KroFinalizer = "kro.run/finalizer"

const (
	kroGroup  = "kro.run"
	kroSilent = "kro has not looked at it; is its controller running?"
	// kroDiscoveryLag is how long kro may take to learn of a kind that is already served.
	kroDiscoveryLag = 30 * time.Second
)

// kroDefinition does not read status.state, which can still describe the previous graph.
func (j Judge) kroDefinition(live *unstructured.Unstructured) Verdict {
	conditions := conditionsOf(live)
	accepted, summary := named(conditions, "GraphAccepted", "ResourceGraphAccepted"), named(conditions, "Ready")
	switch {
	case accepted.isFalse() && usesCustomKinds(live):
		return j.tolerate(min(kroDiscoveryLag, j.Grace.controller()), accepted.String())
	case accepted.isFalse():
		return Failure(accepted.String())
	case summary.isTrue():
		return Done()
	case summary.present():
		return j.tolerateSince(summary.since, j.Grace.controller(), summary.String())
	}
	return j.tolerate(j.Grace.controller(), kroSilent)
}

func usesCustomKinds(definition *unstructured.Unstructured) bool {
	return slices.ContainsFunc(kinds.UsedByKro(definition.Object), func(kind schema.GroupKind) bool {
		return strings.Contains(kind.Group, ".") && kind.Group != ingressKind.Group && kind.Group != rbacGroup
	})
}

func (j Judge) isKroInstance(live *unstructured.Unstructured) bool {
	kind := live.GroupVersionKind().GroupKind()
	return kind.Group == kroGroup && kind != kinds.KroDefinition || slices.Contains(j.KroKinds, kind) ||
		kind.Group != kroGroup && slices.Contains(live.GetFinalizers(), KroFinalizer)
}

// kroInstance judges the children too: to kro, one with no readyWhen is ready once it exists.
func (j Judge) kroInstance(live *unstructured.Unstructured) Verdict {
	conditions, state := conditionsOf(live), textAt(statusOf(live), "state")
	summary := named(conditions, "Ready", "InstanceSynced")
	switch {
	case state == "":
		return j.tolerate(j.Grace.controller(), kroSilent)
	case slices.ContainsFunc(conditions, func(c condition) bool { return c.stale }):
		return j.tolerate(j.Grace.controller(), unobserved)
	}
	children := j.children(live)
	switch {
	case children.State == Failed:
		return children
	case state == "ERROR", state == "FAILED":
		return j.tolerateSince(summary.since, j.Grace.controller(), "kro reports "+state, kroMessage(conditions))
	case children.State != Ready:
		return children
	case state != "ACTIVE", summary.present() && !summary.isTrue():
		// kro words its ordinary waiting as a failure.
		return Waiting(explain("kro reports "+state, strings.TrimPrefix(kroMessage(conditions), "resource reconciliation failed: ")))
	}
	return Done()
}

func kroMessage(conditions []condition) string {
	for _, c := range conditions {
		if c.isFalse() && c.message != "" {
			return c.message
		}
	}
	return named(conditions, "Ready").message
}

func (j Judge) children(instance *unstructured.Unstructured) Verdict {
	var own, others []*unstructured.Unstructured
	for _, child := range j.Evidence.Children {
		if child.GetLabels()[KroInstanceLabel] == string(instance.GetUID()) && child.GetUID() != instance.GetUID() {
			own = append(own, child)
		} else {
			others = append(others, child)
		}
	}
	j.Evidence.Children = others // So that labels which point in a circle cannot recurse for ever.
	worst := Done()
	for _, child := range own {
		if verdict := j.Object(child); verdict.State != Ready && (worst.State == Ready || worse(verdict, worst)) {
			worst = verdict.within(child.GetKind() + "/" + child.GetName())
		}
	}
	return worst
}

// Outputs returns the status fields that an instance's definition declares.
func Outputs(instance *unstructured.Unstructured) map[string]any {
	outputs := maps.Clone(statusOf(instance))
	delete(outputs, "conditions")
	delete(outputs, "state")
	return outputs
}
