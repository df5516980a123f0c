package ready

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/object"
)

// claim does not wait for Bound: many claims bind only once a pod wants them,
// and a pod that lacks its volume says so itself.
func claim(live *unstructured.Unstructured) Verdict {
	switch textAt(statusOf(live), "phase") {
	case "Lost":
		return Failure("Lost: its volume is gone")
	case "Bound":
		return Done()
	}
	return Verdict{State: Ready, Reason: "not bound yet"}
}

func customResourceDefinition(live *unstructured.Unstructured) Verdict {
	conditions := conditionsOf(live)
	switch names := named(conditions, "NamesAccepted"); {
	case names.isFalse():
		return Failure(names.String())
	case !named(conditions, "Established").isTrue():
		return Waiting("not established yet")
	}
	return Done()
}

func (j Judge) route(live *unstructured.Unstructured) Verdict {
	for _, parent := range object.Maps(statusOf(live), "parents") {
		verdict := j.requireConditions(conditionsIn(parent, live.GetGeneration()), "Accepted", "ResolvedRefs")
		if verdict.State != Ready {
			return verdict.within("parent " + textAt(parent, "parentRef", "name"))
		}
	}
	if len(object.List(statusOf(live), "parents")) < len(object.List(live.Object, "spec", "parentRefs")) {
		return j.tolerate(j.Grace.controller(), "waiting for a gateway controller to accept it")
	}
	return Done()
}

func (j Judge) requireConditions(conditions []condition, names ...string) Verdict {
	for _, name := range names {
		switch c := named(conditions, name); {
		case !c.present():
			return j.tolerate(j.Grace.controller(), "waiting for the condition "+name)
		case !c.isTrue():
			return j.tolerateSince(c.since, j.Grace.controller(), c.String())
		}
	}
	return Done()
}
