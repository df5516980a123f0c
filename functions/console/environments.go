package console

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview"
)

const environmentsPerPage = 50

// statusOrder puts first what most needs someone's attention.
var statusOrder = []preview.Status{preview.Failed, preview.Provisioning, preview.Ready, preview.Asleep, preview.Deleting, preview.TornDown}

type environmentsPage struct {
	Search string
	Status preview.Status
	// Total, Counts and Unread are of all that match Search, on every page and in every state.
	Total, Unread int
	Counts        []statusCount
	Rows          []environmentRow
	Unreadable    []string
	// Previous and Next are the numbers of the pages beside this one, or 0.
	Previous, Next int
}

type statusCount struct {
	Status preview.Status
	Count  int
}

type environmentRow struct {
	preview.Environment
	Mine bool
	// gone is true of what is torn down, or is taken to be until its status has been read.
	gone bool
}

// Query gives the query of a page of this search.
func (p environmentsPage) Query(status preview.Status, number int) string {
	return "?" + url.Values{"q": {p.Search}, "status": {string(status)}, "page": {strconv.Itoa(number)}}.Encode()
}

func (c *console) listEnvironments(ctx context.Context, r *pageRequest) (functions.Response, error) {
	environments, err := c.options.Environments(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	survey, err := environments.Survey(ctx, func(all preview.Survey) []string { return shownIDs(all, r.call.Query, r.caller) })
	if err != nil {
		return functions.Response{}, err
	}
	return c.render(r, http.StatusOK, "environments", "Environments", newEnvironmentsPage(survey, r.call.Query, r.caller))
}

// shownIDs names the environments whose statuses a page needs: its rows, or for a filter by status all that match the search.
func shownIDs(survey preview.Survey, query url.Values, who caller.Caller) (ids []string) {
	rows := newEnvironmentsPage(survey, query, who).Rows
	if query.Get("status") != "" {
		rows = searchEnvironments(survey, url.Values{"q": query["q"], "repo": query["repo"]}, who).Rows
	}
	for _, row := range rows {
		ids = append(ids, row.ID)
	}
	return ids
}

func newEnvironmentsPage(survey preview.Survey, query url.Values, who caller.Caller) environmentsPage {
	page := searchEnvironments(survey, query, who)
	number, _ := strconv.Atoi(query.Get("page")) // anything else is the first
	page.turnTo(number)
	return page
}

// searchEnvironments gives one page with every row that matches.
func searchEnvironments(survey preview.Survey, query url.Values, who caller.Caller) environmentsPage {
	page := environmentsPage{Unreadable: survey.Unreadable, Status: preview.Status(query.Get("status"))}
	page.Search = strings.TrimSpace(cmp.Or(query.Get("q"), query.Get("repo")))
	counts := map[preview.Status]int{}
	for _, item := range survey.Items {
		if !matches(page.Search, item.ID, fmt.Sprintf("%s#%d", item.Repo, item.PR), item.Key, item.Blueprint, item.Vars["branch"]) {
			continue
		}
		page.Total++
		counts[item.Status]++
		if page.Status == "" || page.Status == item.Status {
			gone := item.Status == preview.TornDown || item.Deleted && item.Status == ""
			page.Rows = append(page.Rows, environmentRow{Environment: item.Environment, Mine: isMine(item, who), gone: gone})
		}
	}
	page.Unread = counts[""]
	for _, status := range statusOrder {
		if counts[status] > 0 || status == page.Status {
			page.Counts = append(page.Counts, statusCount{status, counts[status]})
		}
	}

	slices.SortFunc(page.Rows, func(a, b environmentRow) int { return cmp.Or(a.rank()-b.rank(), cmp.Compare(a.ID, b.ID)) })
	return page
}

// rank ignores every status but the last, so that no row moves under the pointer.
func (row environmentRow) rank() int {
	switch {
	case row.gone:
		return 2
	case row.Mine:
		return 0
	}
	return 1
}

// turnTo keeps the rows of one page, or of the nearest that has any.
func (p *environmentsPage) turnTo(number int) {
	last := max(1, (len(p.Rows)+environmentsPerPage-1)/environmentsPerPage)
	number = min(max(number, 1), last)
	p.Rows = p.Rows[(number-1)*environmentsPerPage : min(number*environmentsPerPage, len(p.Rows))]
	p.Previous = number - 1
	if number < last {
		p.Next = number + 1
	}
}

// matches reports whether each word of a search is a part of some text, whatever its case.
func matches(search string, texts ...string) bool {
	all := strings.ToLower(strings.Join(texts, " "))
	return !slices.ContainsFunc(strings.Fields(strings.ToLower(search)), func(word string) bool { return !strings.Contains(all, word) })
}

// isMine guesses from names, which is good enough to order a list. It must never decide what someone may do.
func isMine(item preview.Surveyed, who caller.Caller) bool {
	return who.Subject != "" && slices.ContainsFunc(item.Callers, func(name string) bool {
		return strings.EqualFold(loginOf(name), loginOf(who.Name))
	})
}

// loginOf finds ana in "staff:ana@example.com", "ci:ana", "ana on github" and "ana's pull request on github".
func loginOf(name string) string {
	if _, afterIssuer, found := strings.Cut(name, ":"); found {
		name = afterIssuer
	}
	for _, end := range []string{"@", "'s pull request on ", " on "} {
		name, _, _ = strings.Cut(name, end)
	}
	return name
}
