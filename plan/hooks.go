package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	hookAnnotation       = "helm.sh/hook"
	hookWeightAnnotation = "helm.sh/hook-weight"
)

// A phase is when an object of a chart is applied.
type phase int

const (
	beforeChart phase = iota
	withChart
	afterChart
	neverRuns
)

func phaseOf(it *item) phase {
	events := commaList(strings.ToLower(it.annotation(hookAnnotation)))
	switch {
	case len(events) == 0, slices.Contains(events, "crd-install"):
		return withChart
	case slices.Contains(events, "pre-install"):
		return beforeChart
	// A hook that is pre-upgrade but not pre-install counts on the chart being
	// there already, so on the first push it could not run any earlier.
	case slices.Contains(events, "post-install"), slices.Contains(events, "post-upgrade"), slices.Contains(events, "pre-upgrade"):
		return afterChart
	}
	return neverRuns
}

// linkHooks splits each chart into waves, by phase and then by weight, and
// makes every wave wait for the one before it.
func linkHooks(items []*item) {
	type wave struct {
		chart  string
		phase  phase
		weight int
	}
	members := map[wave][]*item{}
	for _, it := range items {
		if it.trusted || it.defines != nil { // As in Helm, CRDs wait for no hook.
			continue
		}
		w := wave{chart: it.Chart, phase: phaseOf(it)}
		if w.phase != withChart {
			w.weight, _ = strconv.Atoi(it.annotation(hookWeightAnnotation)) // Helm, too, reads a bad weight as 0.
			it.changed("", "its Helm %s hook becomes a dependency", it.annotation(hookAnnotation))
		}
		members[w] = append(members[w], it)
	}

	waves := slices.SortedFunc(maps.Keys(members), func(a, b wave) int {
		return cmp.Or(cmp.Compare(a.chart, b.chart), cmp.Compare(a.phase, b.phase), cmp.Compare(a.weight, b.weight))
	})
	for i := 1; i < len(waves); i++ {
		if waves[i].chart == waves[i-1].chart {
			for _, it := range members[waves[i]] {
				it.dependsOn = append(it.dependsOn, members[waves[i-1]]...)
			}
		}
	}
}

func commaList(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}
