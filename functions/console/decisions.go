package console

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/fault"
)

const decisionsShown = 100

// verdictOrder puts the gravest first.
var verdictOrder = []string{"denied", "warned", "audited", "excused", "mutated", "allowed"}

// A decision is one that this process still has.
type decision struct{ admission.Notable }

// ID means nothing to another process, which therefore cannot show a different decision in its place.
func (d decision) ID() string {
	sum := sha256.Sum256(fmt.Append(nil, d.UID, " ", d.Phase, " ", d.Time.UnixNano()))
	return hex.EncodeToString(sum[:8])
}

// Verdict tells an object that an exception let in from one that passed.
func (d decision) Verdict() string {
	verdict := d.Decision.Verdict()
	if verdict == "allowed" && len(d.Excused) > 0 {
		return "excused"
	}
	return verdict
}

func (d decision) matches(search string) bool {
	texts := []string{d.Kind + "/" + d.Name, d.Namespace, d.User, d.UID}
	for _, finding := range d.Findings {
		texts = append(texts, finding.Policy)
	}
	for _, excuse := range d.Excused {
		texts = append(texts, excuse.Policy, excuse.Exception)
	}
	return matches(search, append(texts, d.Mutators...)...)
}

// keptDecisions gives the newest first.
func keptDecisions(evaluator *admission.Evaluator) (kept []decision) {
	notable := map[*admission.Decision]bool{}
	for _, each := range evaluator.Notable() {
		kept, notable[each.Decision] = append(kept, decision{each}), true
	}
	for _, each := range evaluator.Recent(0).Decisions {
		if !notable[each] {
			kept = append(kept, decision{admission.Notable{Decision: each}})
		}
	}
	slices.SortStableFunc(kept, func(a, b decision) int { return b.Time.Compare(a.Time) })
	return kept
}

type decisionsPage struct {
	Admits bool
	Search string
	// Verdict is "" for all but allowed, or "all".
	Verdict string
	// Kept counts every decision. Counts has those that match Search, and Omitted those that there was no room for.
	Kept, Omitted int
	Verdicts      []string
	Counts        map[string]int
	Decisions     []decision
}

func (c *console) listDecisions(ctx context.Context, r *pageRequest) (functions.Response, error) {
	evaluator, err := c.options.Evaluator(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	kept, query := keptDecisions(evaluator), r.call.Query
	page := decisionsPage{
		Admits: c.options.Admits, Search: query.Get("q"), Verdict: query.Get("verdict"),
		Kept: len(kept), Verdicts: verdictOrder, Counts: map[string]int{},
	}
	if query.Has("all") {
		page.Verdict = "all"
	}
	for _, each := range kept {
		if each.matches(page.Search) {
			page.add(each)
		}
	}
	return c.render(r, http.StatusOK, "decisions", "Decisions", page)
}

// add leaves room for each verdict, so that a denial shows however many pods were mutated after it.
func (p *decisionsPage) add(d decision) {
	verdict := d.Verdict()
	p.Counts[verdict]++
	room := decisionsShown / 4
	switch {
	case p.Verdict == verdict:
		room = decisionsShown
	case p.Verdict != "all" && (p.Verdict != "" || verdict == "allowed"):
		return
	}
	if p.Counts[verdict] > room {
		p.Omitted++
		return
	}
	p.Decisions = append(p.Decisions, d)
}

// An explanation has the lines of the policies that did something apart from those of the many that did not.
type explanation struct{ Acted, Others []string }

func explain(all []admission.Explanation) explanation {
	var acted, others []admission.Explanation
	for _, each := range all {
		if each.Outcome == admission.Passed || each.Outcome == admission.Unmatched {
			others = append(others, each)
		} else {
			acted = append(acted, each)
		}
	}
	return explanation{Acted: report.ExplanationLines(acted), Others: report.ExplanationLines(others)}
}

type decisionPage struct {
	decision
	// Again is the decision that the explanation leads to, and Problem is why there is none.
	Again       *decision
	Explanation explanation
	Problem     string
}

func (c *console) showDecision(ctx context.Context, r *pageRequest) (functions.Response, error) {
	evaluator, err := c.options.Evaluator(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	kept := keptDecisions(evaluator)
	index := slices.IndexFunc(kept, func(d decision) bool { return d.ID() == r.call.Params["decision"] })
	if index < 0 {
		return functions.Response{}, fault.NotFound.Errorf(
			"This process does not have that decision: another replica made it, or newer ones have replaced it. The decision log keeps them.")
	}

	page := decisionPage{decision: kept[index]}
	if page.Review != nil {
		again, explanations, err := evaluator.Explain(ctx, page.Phase, page.Review, page.Time, admission.ExplainOptions{})
		if err != nil {
			page.Problem = err.Error()
		} else {
			page.Again, page.Explanation = &decision{admission.Notable{Decision: again}}, explain(explanations)
		}
	}
	return c.render(r, http.StatusOK, "decision", page.Kind+"/"+page.Name, page)
}
