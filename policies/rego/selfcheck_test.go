package rego

import (
	"fmt"
	"slices"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego/internal/reads"
)

// withWrongMemo gives a program whose memo wrongly holds that there is nothing to find in a review, and a way to count its findings.
func withWrongMemo(t *testing.T, settings policies.Settings) (findings func() int) {
	t.Helper()
	set := must.Get(compileWith(settings, map[string]string{"p.rego": "package p\ndeny contains \"no\" if input.request.object.bad"}))(t)
	p := firstValidator(set)
	request := must.Get(policies.ParseReview([]byte(`{"request": {"uid": "u", "object": {"bad": true}}}`)))(t)
	var key reads.Key
	key.Encode(p.reads, must.Get(request.JSON())(t))
	p.memo.put(digestOf(&key), nothingFound)
	return func() int { return len(must.Get(p.Run(t.Context(), request))(t).Findings) }
}

func TestWithoutShortcutsTheMemoIsNotAsked(t *testing.T) {
	t.Parallel()
	if got := withWrongMemo(t, policies.Settings{})(); got != 0 {
		t.Errorf("the wrong entry was not used: got %d findings", got)
	}
	if got := withWrongMemo(t, policies.Settings{NoShortcuts: true})(); got != 1 {
		t.Errorf("got %d findings, want 1", got)
	}
}

func TestAMismatchIsReportedCorrectedAndTurnsTheShortcutsOff(t *testing.T) {
	t.Parallel()
	var reports []string
	check := &policies.SelfCheck{OneIn: 1, Report: func(rule, uid string, matched bool) {
		reports = append(reports, fmt.Sprintf("%s %s %t", rule, uid, matched))
	}}
	findings := withWrongMemo(t, policies.Settings{SelfCheck: check})
	if first, second := findings(), findings(); first != 1 || second != 1 {
		t.Errorf("got %d and then %d findings, want 1", first, second)
	}
	if want := []string{"data.p.deny u false"}; !slices.Equal(reports, want) {
		t.Errorf("got the reports %q, want %q", reports, want)
	}
	if got := withWrongMemo(t, policies.Settings{SelfCheck: check})(); got != 1 {
		t.Errorf("another engine of the set still takes shortcuts: got %d findings", got)
	}
}
