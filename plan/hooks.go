package plan

import (
	"maps"
	"math"
	"slices"
	"strings"

	"postern.dev/postern/internal/kube/object"
)

// runAnnotation says when a plain Job runs.
const runAnnotation = "postern.dev/run"

// A Hook marks an object that does its work and is then left alone: a Job or a Pod that must run to its end, or an object
// that is deleted once those have.
type Hook struct {
	// Event is Helm's or Argo CD's name for when it runs, and empty for a plain Job.
	Event string `json:"event,omitempty"`
	Run   Run    `json:"run"`
	// Chart is that of a Helm hook.
	Chart string `json:"chart,omitempty"`
	// DeleteOnSuccess waits for the other hooks of the Helm event, or of the Argo CD sync.
	DeleteOnSuccess bool `json:"deleteOnSuccess,omitempty"`
	DeleteOnFailure bool `json:"deleteOnFailure,omitempty"`
}

// IsHelm reports whether the hook is one of Helm's.
func (h Hook) IsHelm() bool {
	return strings.HasPrefix(h.Event, "pre-") || strings.HasPrefix(h.Event, "post-")
}

// IsPost reports whether the hook comes after the ordinary objects.
func (h Hook) IsPost() bool { return strings.HasPrefix(strings.ToLower(h.Event), "post") }

// A Run says how often a hook runs.
type Run string

// The values of [Hook.Run].
const (
	RunOnce          Run = "once"
	RunEveryPush     Run = "every-push"
	RunEveryRevision Run = "every-revision" // of its chart
)

// A phase is when an object is applied, beside the ordinary ones.
type phase int

const (
	before phase = iota - 1
	during
	after
)

// A timing is what an object's annotations say of when it is applied.
type timing struct {
	phase phase
	// weight is Helm's weight or Argo CD's wave.
	weight int
	// hook is nil for an ordinary object.
	hook *Hook
	helm bool
}

// runs reports whether an item is of a kind that comes to an end.
func (it *item) runs() bool { return it.is("batch", "Job") || it.is("", "Pod") }

// schedule reads the items' hooks. It gives an item for each time that an object is applied, and those that never are.
func schedule(items []*item, upgrades func(chart string) bool) (scheduled, left []*item) {
	for _, it := range items {
		var timings []timing
		if isHelmHook(it) {
			timings = helmTimings(it, upgrades != nil && upgrades(it.Chart))
		} else {
			timings = argoTimings(it)
		}
		if len(timings) == 0 {
			left = append(left, it)
			continue
		}

		if !it.runs() && timings[0].hook != nil && !timings[0].hook.DeleteOnSuccess {
			timings = timings[:1] // it is still there the second time
		}
		it.timing = timings[0]
		readRunAnnotation(it)
		scheduled = append(scheduled, it)
		for _, again := range timings[1:] {
			twin := *it
			twin.Content, twin.timing = object.Copy(it.Content), again
			scheduled = append(scheduled, &twin)
		}
	}
	return leaveOut(scheduled, left)
}

// leaveOut reports why each idle hook is not applied. It schedules a Role all the same if a binding needs it.
func leaveOut(scheduled, idle []*item) (_, left []*item) {
	for _, it := range idle {
		switch {
		case !isHelmHook(it):
			it.lost("", "dropped: it is an Argo CD %s hook", it.annotation(argoHook))
		case !isHookOf(it, "install") && !isHookOf(it, "upgrade"):
			it.lost("", "dropped: it is a Helm %s hook", it.annotation(object.HelmHook))
		case isMissedRole(it, scheduled):
			it.timing = timing{phase: before, helm: true, weight: math.MinInt}
			scheduled = append(scheduled, it)
			continue
		default:
			it.changed("", "left out: it is a Helm %s hook, which this push does not run", it.annotation(object.HelmHook))
		}
		left = append(left, it)
	}
	return scheduled, left
}

func readRunAnnotation(it *item) {
	field := "metadata.annotations" + keySegment(runAnnotation)
	switch run := Run(it.annotation(runAnnotation)); {
	case run == "":
	case run != RunOnce && run != RunEveryPush:
		it.invalid(field, "%q is not %s or %s", run, RunOnce, RunEveryPush)
	case !it.runs():
		it.invalid(field, "only a Job or a Pod runs")
	case it.timing.hook == nil:
		it.timing.hook = &Hook{Run: run}
	default:
		it.timing.hook.Run = run
	}
}

// takesTurnsWith reports whether two items may be the same object at different times.
func (it *item) takesTurnsWith(other *item) bool {
	if it.timing.phase > other.timing.phase {
		it, other = other, it
	}
	return it.timing.phase != other.timing.phase && it.timing.hook != nil && (other.timing.hook != nil || !it.runs())
}

// handOver makes an item give way to a later one of its name.
func (it *item) handOver(later *item) {
	it.replaced = true
	if later.timing.hook == nil {
		it.timing.hook.DeleteOnSuccess = false
	}
}

// declaredHook is nil for a hook that simply stays, such as a Secret. That is kept as any other object is.
func (it *item) declaredHook() *Hook {
	hook := it.timing.hook
	if hook == nil || it.defines != nil || !it.runs() && !hook.DeleteOnSuccess && !it.replaced {
		return nil
	}
	return hook
}

// linkHooks orders each chart as Helm would, and all but Helm's hooks as Argo CD would.
func linkHooks(items []*item) {
	charts := map[string][]*item{}
	var synced []*item
	for _, it := range items {
		if it.trusted || it.defines != nil { // As in Helm, CRDs wait for no hook.
			continue
		}
		charts[it.Chart] = append(charts[it.Chart], it)
		if !it.timing.helm {
			synced = append(synced, it)
		}
	}
	for _, chart := range slices.Sorted(maps.Keys(charts)) {
		linkChart(charts[chart])
	}
	linkWaves(synced)
}

func commaList(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}
