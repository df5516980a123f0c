package policytest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/offline"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
)

// concerns is true of a policy that acted, and of one that the case names.
func (e expectation) concerns(explanation admission.Explanation) bool {
	names := func(wanted wantedFinding) bool { return wanted.Policy == explanation.Policy }
	idle := explanation.Outcome == admission.Unmatched || explanation.Outcome == admission.Passed
	// With a finding or a patch missing, it is those that did nothing that need explaining.
	expectsAction := e.Verdict != "" && e.Verdict != "allowed" && len(e.Policies)+len(e.Findings) == 0
	return !idle || expectsAction || e.Policies[explanation.Policy] != "" || slices.ContainsFunc(e.Findings, names)
}

func (e expectation) compare(got admission.Checked) error {
	var differences []error
	if verdict := verdictOf(got); e.Verdict != "" && verdict != e.Verdict {
		differences = append(differences, fmt.Errorf("verdict: want %s, got %s", e.Verdict, verdict))
	}
	if e.Findings != nil {
		differences = append(differences, compareFindings(e.Findings, got.Findings)...)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Policies)) {
		switch outcome := outcomeOf(name, got.Explanations); outcome {
		case e.Policies[name]:
		case "":
			differences = append(differences, fmt.Errorf("policies: no policy is named %s", name))
		default:
			differences = append(differences, fmt.Errorf("policies: %s: want %s, got %s", name, e.Policies[name], outcome))
		}
	}
	if names := exceptionsOf(got.Explanations); e.Exceptions != nil && !slices.Equal(names, slices.Sorted(slices.Values(e.Exceptions))) {
		differences = append(differences, fmt.Errorf("exceptions: want %v, got %v", e.Exceptions, names))
	}

	// A policy that breaks denies too, which must not pass for the denial that the case expects.
	for _, explanation := range got.Explanations {
		if explanation.Outcome == admission.Failed && e.Policies[explanation.Policy] == "" {
			differences = append(differences, fmt.Errorf("policies: %s failed, and the case does not expect that", explanation.Policy))
		}
	}
	return errors.Join(differences...)
}

// verdictOf counts a change to a workload's Pod as a mutation.
func verdictOf(got admission.Checked) string {
	decision := admission.Decision{Allowed: got.Allowed, Findings: got.Findings, Patch: got.Patch}
	if got.Pod != nil {
		decision.Patch = slices.Concat(got.Patch, got.Pod.Patch)
	}
	return decision.Verdict()
}

// outcomeOf gives the most that a policy did, in either phase, to the object or its Pod.
func outcomeOf(policy string, explanations []admission.Explanation) (most admission.Outcome) {
	for _, e := range explanations {
		if e.Policy == policy && slices.Index(admission.Outcomes, e.Outcome) > slices.Index(admission.Outcomes, most) {
			most = e.Outcome
		}
	}
	return most
}

func exceptionsOf(explanations []admission.Explanation) []string {
	var names []string
	for _, e := range explanations {
		for _, excuse := range e.Excused {
			names = append(names, excuse.Exception)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (w wantedFinding) fits(finding policies.Finding) bool {
	agrees := func(want, got string) bool { return want == "" || want == got }
	return agrees(w.Policy, finding.Policy) && agrees(string(w.Action), string(finding.Action)) && agrees(w.Field, finding.Field) &&
		regexp.MustCompile(w.Message).MatchString(finding.Message) // it compiled when the file was read
}

// compareFindings pairs each wanted finding with one of its own, in any order.
func compareFindings(wanted []wantedFinding, got []policies.Finding) (differences []error) {
	takenBy := map[int]int{}
	// A loose expectation gives its finding up to a stricter one, if it can have another.
	var pair func(want int, tried map[int]bool) bool
	pair = func(want int, tried map[int]bool) bool {
		for i, finding := range got {
			if tried[i] || !wanted[want].fits(finding) {
				continue
			}
			tried[i] = true
			if other, taken := takenBy[i]; !taken || pair(other, tried) {
				takenBy[i] = want
				return true
			}
		}
		return false
	}

	for i, want := range wanted {
		if !pair(i, map[int]bool{}) {
			text, _ := json.Marshal(want) // it has only strings
			differences = append(differences, fmt.Errorf("findings: missing %s", text))
		}
	}
	for i, finding := range got {
		if _, taken := takenBy[i]; !taken {
			differences = append(differences, fmt.Errorf("findings: unexpected %s: %s", finding.Action, finding))
		}
	}
	return differences
}

// comparePatched gives both sides the API's defaults, so that a case need not spell them out.
func comparePatched(want map[string]any, got admission.Checked, inventory []map[string]any) error {
	if want == nil {
		return nil
	}
	kinds, namespace := offline.DefinedKinds(inventory), cmp.Or(object.String(got.Object, "metadata", "namespace"), "default")
	want, have := kinds.AsCreated(want, namespace), kinds.AsCreated(got.Object, namespace)
	wantText, wantErr := json.Marshal(want)
	haveText, haveErr := json.Marshal(have)
	if err := cmp.Or(wantErr, haveErr); err != nil || bytes.Equal(wantText, haveText) {
		return err
	}
	diff, err := report.Diff("want", want, "got", have)
	if err != nil {
		return err
	}
	return errors.New("patched: the objects differ\n" + cmp.Or(strings.TrimSpace(diff), "in a Secret's values, which are masked"))
}
