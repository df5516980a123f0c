package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/admission/audit"
)

type auditPage struct {
	On bool
	// Summary is nil until an audit has finished.
	Summary *audit.Summary
	// Policies are those with a finding or an excuse, and Clean counts the others.
	Policies   []auditedPolicy
	Clean      int
	Namespaces []auditedNamespace
	// Unplaced counts the findings whose namespace the summary had no room for.
	Unplaced int
}

type auditedPolicy struct {
	audit.Counts
	Namespaces []tally
}

type auditedNamespace struct {
	tally
	Policies []tally
}

// A tally is the findings of a policy, or in a namespace.
type tally struct {
	Name     string
	Findings int
}

func mostFirst(a, b tally) int { return cmp.Or(b.Findings-a.Findings, cmp.Compare(a.Name, b.Name)) }

func talliesOf(findings map[string]int) (tallies []tally, total int) {
	for name, count := range findings {
		tallies, total = append(tallies, tally{name, count}), total+count
	}
	slices.SortFunc(tallies, mostFirst)
	return tallies, total
}

func (p auditedPolicy) tally() tally { return tally{p.Policy, p.Deny + p.Warn + p.Audit + p.Errors} }

func (c *console) showAudit(ctx context.Context, r *pageRequest) (functions.Response, error) {
	page := auditPage{On: c.options.Audit != nil}
	if page.On {
		var err error
		if page.Summary, err = c.options.Audit(ctx); err != nil {
			return functions.Response{}, err
		}
	}
	if page.Summary != nil {
		page.addPolicies()
		page.addNamespaces()
	}
	return c.render(r, http.StatusOK, "audit", "Audit", page)
}

func (p *auditPage) addPolicies() {
	for _, counts := range p.Summary.ByPolicy() {
		policy := auditedPolicy{Counts: counts}
		findings := policy.tally().Findings
		if findings+policy.Excused == 0 {
			p.Clean++
			continue
		}
		var placed int
		policy.Namespaces, placed = talliesOf(p.Summary.Namespaces[policy.Policy])
		p.Policies, p.Unplaced = append(p.Policies, policy), p.Unplaced+findings-placed
	}
	slices.SortFunc(p.Policies, func(a, b auditedPolicy) int { return mostFirst(a.tally(), b.tally()) })
}

func (p *auditPage) addNamespaces() {
	byNamespace := map[string]map[string]int{}
	for policy, namespaces := range p.Summary.Namespaces {
		for namespace, count := range namespaces {
			if byNamespace[namespace] == nil {
				byNamespace[namespace] = map[string]int{}
			}
			byNamespace[namespace][policy] = count
		}
	}
	for namespace, findings := range byNamespace {
		policies, total := talliesOf(findings)
		p.Namespaces = append(p.Namespaces, auditedNamespace{tally{namespace, total}, policies})
	}
	slices.SortFunc(p.Namespaces, func(a, b auditedNamespace) int { return mostFirst(a.tally, b.tally) })
}
