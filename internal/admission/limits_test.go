package admission

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

func TestAReviewOfTooManyValuesIsDeniedUnjudged(t *testing.T) {
	t.Parallel()
	padded := pod(t, "name: a", "containers: []")
	padded["args"] = make([]int, maxReviewValues)
	body := create(t, padded)
	const refused = "413 [limits] the review has more than 300000 values, which is too many to judge"
	hook := func(context.Context, *policies.Request) error { return nil }
	for name, test := range map[string]struct {
		options     Options
		match, want string
	}{
		"a policy for its kind":     {Options{}, "kinds: [Pod]", refused},
		"a policy for its resource": {Options{}, "resources: [pods]", refused},
		"only a hook":               {Options{Before: hook}, "kinds: [Service]", refused},
		"no policy for its kind":    {Options{}, "kinds: [Service]", "allowed"},
		"shadow mode":               {Options{Shadow: true}, "kinds: [Pod]", "allowed"},
		"an ignored namespace":      {Options{IgnoredNamespaces: []string{"sh*"}}, "kinds: [Pod]", "allowed"},
	} {
		e := newEvaluator(t, test.options, policy("p", "match: {"+test.match+"}", `deny contains "judged"`))
		expect(t, name, verdict(t, e, policies.Validate, body), test.want)
	}

	padded["args"] = strings.Repeat(`\",`, maxReviewValues)
	e := newEvaluator(t, Options{}, policy("p", "", `deny contains "judged"`))
	expect(t, "the verdict on text", verdict(t, e, policies.Validate, create(t, padded)), "403 [p] judged")
}

func TestFindingsAreBoundedAndTheVerdictStands(t *testing.T) {
	t.Parallel()
	findings := slices.Repeat([]policies.Finding{{Message: "port", Action: policies.Warn}}, 10_000)
	findings = append(findings, policies.Finding{Message: strings.Repeat("é", maxMessageBytes), Action: policies.Deny})
	talkative := inGo("a", policies.Validate, "", func(*policies.Request) (policies.Result, error) {
		return policies.Result{Findings: findings}, nil
	})
	e := newEvaluator(t, Options{Capabilities: []*policies.Policy{talkative}})
	response := answer(t, e, policies.Validate, create(t, pod(t, "name: a", "containers: []")))
	expect(t, "allowed", response.Allowed, false)
	expect(t, "the denial", response.Result.Message, "[a] "+strings.Repeat("é", maxMessageBytes/2)+"…")
	expect(t, "the last warning", fmt.Sprint(response.Warnings[maxFindings:]),
		"[[a] and 9900 more, past the limit of 100 findings or 64 KiB for one policy]")
}

func TestRecentDecisionsAreBoundedInBytes(t *testing.T) {
	t.Parallel()
	var kept recent
	large := &Decision{Patch: []Operation{{Value: make([]byte, keptBytes/3)}}}
	for range 10 {
		kept.add(large)
	}
	page := kept.after(1)
	expect(t, "kept, missed and next", fmt.Sprint(len(page.Decisions), page.Missed, page.Next), "2 7 10")
}

func TestACheckWithTooManyFindingsStillKeepsEachDenial(t *testing.T) {
	t.Parallel()
	both := inGo("a", policies.Validate, "", func(*policies.Request) (policies.Result, error) {
		return policies.Result{Findings: []policies.Finding{{Message: "hm", Action: policies.Warn}, {Message: "no", Action: policies.Deny}}}, nil
	})
	pods := []fields{pod(t, "name: a", "containers: []"), pod(t, "name: b", "containers: []")}
	checked, err := newEvaluator(t, Options{Capabilities: []*policies.Policy{both}}).Check(t.Context(), pods, CheckOptions{MaxFindingBytes: 1})
	must.Succeed(t, err)
	expect(t, "the findings", fmt.Sprint(checked[0].Findings, checked[1].Findings), "[[a] hm [a] no] [[a] no]")
}

func TestOnlyAShortReviewIsChargedForPunctuationInItsStrings(t *testing.T) {
	t.Parallel()
	expect(t, "a short text", estimateValues([]byte(`{"a":[1,2],"b":"[,"}`)), 6)
	expect(t, "a long one", estimateValues([]byte(`{"a":[1,2],"b":"`+strings.Repeat(",", shortReview)+`"}`)), 4)
}
