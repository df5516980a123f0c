package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

const (
	argoHook         = "argocd.argoproj.io/hook"
	argoWave         = "argocd.argoproj.io/sync-wave"
	argoDeletePolicy = "argocd.argoproj.io/hook-delete-policy"
)

// argoTimings has one entry for an ordinary object, and for a hook one for each of its phases that a successful sync has.
func argoTimings(it *item) (timings []timing) {
	wave, _ := strconv.Atoi(it.annotation(argoWave)) // Argo CD, too, reads a bad wave as 0.
	events := commaList(it.annotation(argoHook))
	if len(events) == 0 {
		return []timing{{weight: wave}}
	}

	policies := commaList(it.annotation(argoDeletePolicy))
	add := func(event string, when phase) {
		if slices.Contains(events, event) {
			timings = append(timings, timing{phase: when, weight: wave, hook: &Hook{
				Event: event, Run: RunEveryPush,
				DeleteOnSuccess: slices.Contains(policies, "HookSucceeded"), DeleteOnFailure: slices.Contains(policies, "HookFailed"),
			}})
		}
	}
	add("PreSync", before)
	add("Sync", during)
	add("PostSync", after)
	return timings
}

// linkWaves splits items by phase and then by wave, and makes every wave wait until the one before it is ready.
func linkWaves(items []*item) {
	members := map[timing][]*item{}
	for _, it := range items {
		wave := timing{phase: it.timing.phase, weight: it.timing.weight}
		members[wave] = append(members[wave], it)
	}
	waves := slices.SortedFunc(maps.Keys(members), func(a, b timing) int {
		return cmp.Or(cmp.Compare(a.phase, b.phase), cmp.Compare(a.weight, b.weight))
	})
	for i := 1; i < len(waves); i++ {
		for _, it := range members[waves[i]] {
			it.dependsOn = append(it.dependsOn, members[waves[i-1]]...)
		}
	}
}
