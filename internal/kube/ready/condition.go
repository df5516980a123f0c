package ready

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/object"
)

// ReadyWhenAnnotation replaces an object's rule. It is "exists",
// "condition=Synced", or a field and its value, such as "status.phase=Running".
const ReadyWhenAnnotation = "postern.dev/ready-when"

const unobserved = "its controller has not seen the latest change"

// A condition is one entry of a list of conditions. The zero value is an absent one.
type condition struct {
	since                         time.Time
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
	for _, entry := range object.Maps(status, "conditions") {
		since, _ := time.Parse(time.RFC3339, textAt(entry, "lastTransitionTime")) // zero if the controller writes none
		conditions = append(conditions, condition{
			name: textAt(entry, "type"), status: textAt(entry, "status"),
			reason: textAt(entry, "reason"), message: textAt(entry, "message"),
			stale: behind(entry, generation), since: since,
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

func conditionsOf(live *unstructured.Unstructured) []condition {
	return conditionsIn(statusOf(live), live.GetGeneration())
}

func statusOf(live *unstructured.Unstructured) map[string]any {
	return object.Map(live.Object, "status")
}

// behind reports whether observedGeneration is not the generation. Some controllers write it as a string.
func behind(fields map[string]any, generation int64) bool {
	observed, err := strconv.ParseInt(textAt(fields, "observedGeneration"), 10, 64)
	return err == nil && observed != generation
}

// commonRules hold for every kind, ahead of its own.
func commonRules(live *unstructured.Unstructured) (verdict Verdict, decided bool) {
	conditions := conditionsOf(live)
	stalled, reconciling := named(conditions, "Stalled"), named(conditions, "Reconciling")
	switch {
	// A pod's observedGeneration is the kubelet's, and says nothing of its health.
	case behind(statusOf(live), live.GetGeneration()) && live.GetKind() != "Pod":
		return Waiting(unobserved), true
	case stalled.isTrue():
		return Failure(stalled.String()), true
	case reconciling.isTrue():
		return Waiting(reconciling.String()), true
	}
	return Verdict{}, false
}

func custom(live *unstructured.Unstructured) Verdict {
	if c := named(conditionsOf(live), "Ready"); c.present() && !c.isTrue() {
		return Waiting(c.String())
	}
	return Done()
}

func readyWhen(live *unstructured.Unstructured, rule string) Verdict {
	field, want, paired := strings.Cut(rule, "=")
	field, want = strings.TrimSpace(field), strings.TrimSpace(want)
	switch {
	case field == "exists" && !paired:
		return Done()
	case want == "" || field != "condition" && !strings.HasPrefix(field, "status."):
		return Failure(fmt.Sprintf(`%s must be "exists", "condition=TYPE" or "status.FIELD=VALUE"`, ReadyWhenAnnotation))
	case behind(statusOf(live), live.GetGeneration()):
		return Waiting(unobserved)
	case field != "condition":
		if got := textAt(live.Object, strings.Split(field, ".")...); got != want {
			return Waiting(fmt.Sprintf("%s is %q, not %q", field, explain(got), want))
		}
		return Done()
	}
	switch c := named(conditionsOf(live), want); {
	case !c.present():
		return Waiting(fmt.Sprintf("waiting for the condition %s", want))
	case !c.isTrue():
		return Waiting(c.String())
	}
	return Done()
}

// textAt reads any scalar as text, and everything else as "".
func textAt(fields map[string]any, path ...string) string {
	switch value := object.Value(fields, path...); value.(type) {
	case nil, map[string]any, []any:
		return ""
	default:
		return fmt.Sprint(value)
	}
}
