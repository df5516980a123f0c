package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/object"
)

const (
	helmWeight       = "helm.sh/hook-weight"
	helmDeletePolicy = "helm.sh/hook-delete-policy"
)

func helmEvents(it *item) []string { return commaList(strings.ToLower(it.annotation(object.HelmHook))) }

// isHelmHook settles an object that is Argo CD's hook too: Helm's meaning holds in a chart, and Argo CD's elsewhere.
func isHelmHook(it *item) bool {
	events := helmEvents(it)
	return len(events) > 0 && !slices.Contains(events, "crd-install") && (it.Chart != "" || it.annotation(argoHook) == "")
}

// isHookOf reports whether an item is a hook of Helm's install, or of its upgrade.
func isHookOf(it *item, operation string) bool {
	events := helmEvents(it)
	return isHelmHook(it) && (slices.Contains(events, "pre-"+operation) || slices.Contains(events, "post-"+operation))
}

// helmTimings has one entry for each of the hook's events that this install or upgrade has.
func helmTimings(it *item, upgrade bool) (timings []timing) {
	events := helmEvents(it)
	operation, run := "install", RunEveryRevision
	if upgrade {
		operation = "upgrade"
	}
	if !isHookOf(it, "upgrade") {
		run = RunOnce
	}

	weight, _ := strconv.Atoi(it.annotation(helmWeight)) // Helm, too, reads a bad weight as 0.
	policies := commaList(strings.ToLower(it.annotation(helmDeletePolicy)))
	add := func(event string, when phase) {
		if slices.Contains(events, event) {
			timings = append(timings, timing{phase: when, weight: weight, helm: true, hook: &Hook{
				Event: event, Run: run, Chart: it.Chart,
				DeleteOnSuccess: slices.Contains(policies, "hook-succeeded"), DeleteOnFailure: slices.Contains(policies, "hook-failed"),
			}})
		}
	}
	add("pre-"+operation, before)
	add("post-"+operation, after)
	return timings
}

// isMissedRole reports whether an item is a Role that the scheduled items bind and lack.
func isMissedRole(it *item, scheduled []*item) bool {
	binds := func(other *item) bool {
		return other.is(rbacGroup, "RoleBinding") && object.String(other.Content, "roleRef", "name") == it.name
	}
	return it.is(rbacGroup, "Role") && slices.ContainsFunc(scheduled, binds) && find(scheduled, rbacGroup, "Role", it.name) == nil
}

// linkChart has a chart's hooks run one at a time, by weight and then by name, around its other objects.
// As without Helm's --wait, only a hook that is a Job or a Pod is waited for.
func linkChart(items []*item) {
	byPhase := map[phase][]*item{}
	for _, it := range items {
		if it.timing.helm || it.timing.phase == during {
			byPhase[it.timing.phase] = append(byPhase[it.timing.phase], it)
		}
	}

	var steps [][]*item
	for _, when := range []phase{before, during, after} {
		members := byPhase[when]
		if when == during && len(members) > 0 {
			steps = append(steps, members)
			continue
		}
		slices.SortStableFunc(members, func(a, b *item) int {
			return cmp.Or(cmp.Compare(a.timing.weight, b.timing.weight), cmp.Compare(a.name, b.name),
				cmp.Compare(kinds.Rank(a.gvk.Kind), kinds.Rank(b.gvk.Kind)))
		})
		steps = slices.AppendSeq(steps, slices.Chunk(members, 1))
	}

	for i := 1; i < len(steps); i++ {
		previous := steps[i-1]
		for _, it := range steps[i] {
			if previous[0].timing.helm && previous[0].runs() {
				it.dependsOn = append(it.dependsOn, previous...)
			} else {
				it.follows = append(it.follows, previous...)
			}
		}
	}
}
