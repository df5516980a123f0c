package admission

import (
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

func TestADenialOutlastsAnyNumberOfOtherDecisions(t *testing.T) {
	t.Parallel()
	e := newEvaluator(t, Options{KeepNotable: true}, policy("p", "", labelling("a")+`
		deny contains "no" if o.metadata.name == "bad"`))
	must.Get(e.Validate(t.Context(), create(t, pod(t, "name: bad", "containers: []"))))(t)
	good := create(t, pod(t, "name: good", "containers: []"))
	for range keptDecisions {
		must.Get(e.Mutate(t.Context(), good))(t)
		must.Get(e.Validate(t.Context(), good))(t)
	}

	byVerdict := map[string][]Notable{}
	for _, kept := range e.Notable() {
		byVerdict[kept.Verdict()] = append(byVerdict[kept.Verdict()], kept)
	}
	expect(t, "mutated", len(byVerdict["mutated"]), keptPerVerdict)
	expect(t, "allowed", len(byVerdict["allowed"]), 0)
	denial := byVerdict["denied"][0]
	_, explanations, err := e.Explain(t.Context(), denial.Phase, denial.Review, denial.Time, ExplainOptions{})
	must.Succeed(t, err)
	expect(t, "its explanation", explanations[0].Outcome, Denied)
}

func TestNoReviewIsKeptOfASecretOrOfALargeObject(t *testing.T) {
	t.Parallel()
	large := pod(t, "name: a", "containers: []")
	large["padding"] = strings.Repeat("x", maxKeptReviewBytes)
	e := newEvaluator(t, Options{KeepNotable: true}, policy("p", "", denies))
	for _, judged := range []fields{large, object(t, "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: YQ==}}")} {
		must.Get(e.Validate(t.Context(), create(t, judged)))(t)
	}
	expect(t, "kept", len(e.Notable()), 2)
	for _, kept := range e.Notable() {
		expect(t, "the review of the "+kept.Kind, len(kept.Review), 0)
	}
}

func TestNotableDecisionsAreBoundedInBytes(t *testing.T) {
	t.Parallel()
	var kept notable
	denial := &Decision{Findings: []policies.Finding{{Action: policies.Deny}}}
	for range 10 {
		kept.add(Notable{denial, make([]byte, keptBytesPerVerdict/3)})
	}
	expect(t, "kept", len(kept.byVerdict["denied"].decisions), 2)
}

func TestAReviewThatWasHandedOutIsNotOverwrittenByLaterOnes(t *testing.T) {
	t.Parallel()
	var e Evaluator
	denial := &Decision{Findings: []policies.Finding{{Action: policies.Deny}}}
	e.notable.add(Notable{denial, []byte("first")})
	handedOut := e.Notable()[0]
	for range keptPerVerdict {
		e.notable.add(Notable{denial, []byte("later")})
	}
	expect(t, "the review", string(handedOut.Review), "first")
	expect(t, "the newest", string(e.Notable()[keptPerVerdict-1].Review), "later")
}

func TestAKeptReviewOutlivesTheCallersBuffer(t *testing.T) {
	t.Parallel()
	e := newEvaluator(t, Options{KeepNotable: true}, policy("p", "", denies))
	body := create(t, pod(t, "name: a", "containers: []"))
	sent := string(body)
	must.Get(e.Validate(t.Context(), body))(t)
	clear(body)
	expect(t, "the review", string(e.Notable()[0].Review), sent)
}
