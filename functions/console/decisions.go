package console

import (
	"context"
	"net/http"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/monitor"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/report"
)

const decisionsShown = 100

// Decisions is where the console reads them: [monitor.Local] or [monitor.Replicas].
type Decisions interface {
	Kept(context.Context) (monitor.Kept, error)
	Explain(ctx context.Context, id string) (monitor.Explained, error)
}

func decisionMatches(search string, d monitor.Decision) bool {
	texts := []string{d.Kind + "/" + d.Name, d.Namespace, d.User, d.UID}
	for _, finding := range d.Findings {
		texts = append(texts, finding.Policy)
	}
	for _, excuse := range d.Excused {
		texts = append(texts, excuse.Policy, excuse.Exception)
	}
	return matches(search, append(texts, d.Mutators...)...)
}

type decisionsPage struct {
	Admits, AsksReplicas bool
	// Replicas counts those that answered.
	Replicas int
	Problems []string

	Search string
	// Verdict is "" for all but allowed, or "all".
	Verdict string
	// Kept counts every decision. Counts has those that match Search, and Omitted those that there was no room for.
	Kept, Omitted int
	Verdicts      []string
	Counts        map[string]int
	Decisions     []monitor.Decision
}

func (c *console) listDecisions(ctx context.Context, r *pageRequest) (functions.Response, error) {
	decisions, err := c.options.Decisions(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	kept, err := decisions.Kept(ctx)
	if err != nil {
		return functions.Response{}, err
	}

	query := r.call.Query
	page := decisionsPage{
		Admits: c.options.Admits, AsksReplicas: c.options.AsksReplicas, Replicas: kept.Replicas, Problems: kept.Problems,
		Search: query.Get("q"), Verdict: query.Get("verdict"), Kept: len(kept.Decisions), Verdicts: monitor.Verdicts, Counts: map[string]int{},
	}
	if query.Has("all") {
		page.Verdict = "all"
	}
	for _, each := range kept.Decisions {
		if decisionMatches(page.Search, each) {
			page.add(each)
		}
	}
	return c.render(r, http.StatusOK, "decisions", "Decisions", page)
}

// add leaves room for each verdict, so that a denial shows however many pods were mutated after it.
func (p *decisionsPage) add(d monitor.Decision) {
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
	monitor.Decision
	Explained monitor.Explained
}

func (c *console) showDecision(ctx context.Context, r *pageRequest) (functions.Response, error) {
	decisions, err := c.options.Decisions(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	explained, err := decisions.Explain(ctx, r.call.Params["decision"])
	if err != nil {
		return functions.Response{}, err
	}
	page := decisionPage{explained.Decision, explained}
	return c.render(r, http.StatusOK, "decision", page.Kind+"/"+page.Name, page)
}
