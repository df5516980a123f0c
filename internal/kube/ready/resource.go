package ready

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// claim does not wait for Bound: many claims bind only once a pod wants them,
// and a pod that lacks its volume says so itself.
func claim(object *unstructured.Unstructured) Verdict {
	switch textAt(statusOf(object), "phase") {
	case "Lost":
		return Failure("Lost: its volume is gone")
	case "Bound":
		return Done()
	}
	return Verdict{State: Ready, Reason: "not bound yet"}
}

func customResourceDefinition(object *unstructured.Unstructured) Verdict {
	conditions := conditionsOf(object)
	switch names := named(conditions, "NamesAccepted"); {
	case names.isFalse():
		return Failure(names.String())
	case !named(conditions, "Established").isTrue():
		return Waiting("not established yet")
	}
	return Done()
}

func (j Judge) gateway(object *unstructured.Unstructured) Verdict {
	return j.requireConditions(conditionsOf(object), "Programmed")
}

func (j Judge) route(object *unstructured.Unstructured) Verdict {
	parents := mapsAt(statusOf(object), "parents")
	for _, parent := range parents {
		if verdict := j.requireConditions(conditionsIn(parent, object.GetGeneration()), "Accepted", "ResolvedRefs"); verdict.State != Ready {
			return verdict.within("parent " + textAt(parent, "parentRef", "name"))
		}
	}
	if len(parents) < len(listAt(object.Object, "spec", "parentRefs")) {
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
			return j.tolerate(j.Grace.controller(), c.String())
		}
	}
	return Done()
}
