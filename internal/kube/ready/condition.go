package ready

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ReadyWhenAnnotation replaces an object's rule. It is "exists",
// "condition=Synced", or a field and its value, such as "status.phase=Running".
const ReadyWhenAnnotation = "postern.dev/ready-when"

const unobserved = "its controller has not seen the latest change"

// A condition is one entry of a list of conditions. The zero value is an absent one.
type condition struct {
	name, status, reason, message string
	// stale is true if it speaks of an earlier generation.
	stale bool
}

func (c condition) present() bool { return c.name != "" }
func (c condition) isTrue() bool  { return c.status == "True" && !c.stale }
func (c condition) isFalse() bool { return c.status == "False" && !c.stale }

func (c condition) String() string {
	if c.stale {
		return unobserved
	}
	return explain(c.name+" is "+c.status, c.reason, c.message)
}

func conditionsIn(status map[string]any, generation int64) []condition {
	var conditions []condition
	for _, entry := range mapsAt(status, "conditions") {
		conditions = append(conditions, condition{
			name: textAt(entry, "type"), status: textAt(entry, "status"),
			reason: textAt(entry, "reason"), message: textAt(entry, "message"),
			stale: behind(entry, generation),
		})
	}
	return conditions
}

func named(conditions []condition, names ...string) condition {
	for _, name := range names {
		for _, c := range conditions {
			if c.name == name {
				return c
			}
		}
	}
	return condition{}
}

func conditionsOf(object *unstructured.Unstructured) []condition {
	return conditionsIn(statusOf(object), object.GetGeneration())
}

func statusOf(object *unstructured.Unstructured) map[string]any {
	status, _ := object.Object["status"].(map[string]any)
	return status
}

// behind reads observedGeneration, which some controllers write as a string.
func behind(fields map[string]any, generation int64) bool {
	observed, err := strconv.ParseInt(textAt(fields, "observedGeneration"), 10, 64)
	return err == nil && observed != generation
}

// commonRules hold for every kind, ahead of its own.
func commonRules(object *unstructured.Unstructured) (verdict Verdict, settled bool) {
	conditions := conditionsOf(object)
	switch stalled, reconciling := named(conditions, "Stalled"), named(conditions, "Reconciling"); {
	// A pod's observedGeneration is the kubelet's, and says nothing of its health.
	case behind(statusOf(object), object.GetGeneration()) && object.GetKind() != "Pod":
		return Waiting(unobserved), true
	case stalled.isTrue():
		return Failure(stalled.String()), true
	case reconciling.isTrue():
		return Waiting(reconciling.String()), true
	}
	return Verdict{}, false
}

func custom(object *unstructured.Unstructured) Verdict {
	if c := named(conditionsOf(object), "Ready"); c.present() && !c.isTrue() {
		return Waiting(c.String())
	}
	return Done()
}

func readyWhen(object *unstructured.Unstructured, rule string) Verdict {
	field, want, paired := strings.Cut(rule, "=")
	field, want = strings.TrimSpace(field), strings.TrimSpace(want)
	switch {
	case field == "exists" && !paired:
		return Done()
	case want == "" || field != "condition" && !strings.HasPrefix(field, "status."):
		return Failure(fmt.Sprintf(`%s must be "exists", "condition=TYPE" or "status.FIELD=VALUE"`, ReadyWhenAnnotation))
	case behind(statusOf(object), object.GetGeneration()):
		return Waiting(unobserved)
	case field != "condition":
		if got := textAt(object.Object, strings.Split(field, ".")...); got != want {
			return Waiting(fmt.Sprintf("%s is %q, not %q", field, explain(got), want))
		}
		return Done()
	}
	switch c := named(conditionsOf(object), want); {
	case !c.present():
		return Waiting(fmt.Sprintf("waiting for the condition %s", want))
	case !c.isTrue():
		return Waiting(c.String())
	}
	return Done()
}

// textAt reads any scalar as text, and everything else as "".
func textAt(fields map[string]any, path ...string) string {
	switch value, _, _ := unstructured.NestedFieldNoCopy(fields, path...); value.(type) {
	case nil, map[string]any, []any:
		return ""
	default:
		return fmt.Sprint(value)
	}
}

func listAt(fields map[string]any, path ...string) []any {
	value, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	list, _ := value.([]any)
	return list
}

func mapsAt(fields map[string]any, path ...string) []map[string]any {
	var entries []map[string]any
	for _, value := range listAt(fields, path...) {
		if entry, ok := value.(map[string]any); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}
