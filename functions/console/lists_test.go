package console

import (
	"fmt"
	"math"
	"net/url"
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/admission/audit"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview"
)

func surveyed(id string, status preview.Status, callers ...string) preview.Surveyed {
	item := preview.Surveyed{Callers: callers}
	item.ID, item.Status, item.Repo = id, status, "acme/shop"
	return item
}

func TestCountsAndFiltersCoverEveryPage(t *testing.T) {
	t.Parallel()
	var survey preview.Survey
	for number := range 60 {
		item := surveyed(fmt.Sprintf("a-%02d", number), preview.Ready)
		item.PR = 100 + number
		survey.Items = append(survey.Items, item)
	}
	keyed := surveyed("z", preview.Failed)
	keyed.Repo, keyed.Key = "", "Nightly"
	survey.Items = append(survey.Items, keyed)

	for query, want := range map[string]string{
		"":                                 "[{failed 1} {ready 60}] 50 rows from a-00, between 0 and 2",
		"page=2":                           "[{failed 1} {ready 60}] 11 rows from a-50, between 1 and 0",
		fmt.Sprint("page=", math.MaxInt64): "[{failed 1} {ready 60}] 11 rows from a-50, between 1 and 0",
		"page=-1&status=failed":            "[{failed 1} {ready 60}] 1 rows from z, between 0 and 0",
		"q=night":                          "[{failed 1}] 1 rows from z, between 0 and 0",
		"q=SHOP+%23159":                    "[{ready 1}] 1 rows from a-59, between 0 and 0",
		"repo=acme/shop":                   "[{ready 60}] 50 rows from a-00, between 0 and 2",
	} {
		page := newEnvironmentsPage(survey, must.Get(url.ParseQuery(query))(t), tokenHolder)
		got := fmt.Sprintf("%v %d rows from %s, between %d and %d", page.Counts, len(page.Rows), page.Rows[0].ID, page.Previous, page.Next)
		if got != want {
			t.Errorf("?%s gave %s, want %s", query, got, want)
		}
	}
}

func TestOnlyAFilterByStatusNeedsTheStatusesOfOtherPages(t *testing.T) {
	t.Parallel()
	var survey preview.Survey
	for number := range 120 {
		survey.Items = append(survey.Items, surveyed(fmt.Sprintf("a-%03d", number), ""))
	}
	for query, want := range map[string]string{
		"": "50 from a-000", "page=3": "20 from a-100", "status=failed": "120 from a-000", "status=failed&q=a-11&page=2": "10 from a-110",
	} {
		ids := shownIDs(survey, must.Get(url.ParseQuery(query))(t), tokenHolder)
		if got := fmt.Sprint(len(ids), " from ", ids[0]); got != want {
			t.Errorf("?%s needs %s, want %s", query, got, want)
		}
	}
	if unread := newEnvironmentsPage(survey, nil, tokenHolder).Unread; unread != 120 {
		t.Errorf("%d are counted as unread, want 120", unread)
	}
}

func TestATeardownThatHasNotBeenReadComesLast(t *testing.T) {
	t.Parallel()
	unread, deleting := surveyed("a", ""), surveyed("b", preview.Deleting)
	unread.Deleted, deleting.Deleted = true, true
	survey := preview.Survey{Items: []preview.Surveyed{unread, deleting, surveyed("c", "")}}
	if got := fmt.Sprint(shownIDs(survey, nil, tokenHolder)); got != "[b c a]" {
		t.Errorf("the order is %s", got)
	}
}

func TestMineComeFirstAndTheTornDownLast(t *testing.T) {
	t.Parallel()
	survey := preview.Survey{Items: []preview.Surveyed{
		surveyed("a", preview.TornDown, "ci:ana"),
		surveyed("b", preview.Failed, "ci:anabel", "API token", "pull request on github"),
		surveyed("c", preview.Ready, "ci:Ana"),
		surveyed("d", preview.Ready, "postern", "ana on github"),
		surveyed("e", preview.Ready, "ana's pull request on github"),
		surveyed("f", preview.Asleep, "staff:ana@example.com"),
	}}
	var order []string
	for _, row := range newEnvironmentsPage(survey, nil, caller.Caller{Name: "staff:ana@example.com", Subject: "1"}).Rows {
		order = append(order, row.ID)
	}
	if strings.Join(order, "") != "cdefba" {
		t.Errorf("the order is %s", order)
	}
}

func TestNoExtensionPassesTheMaximum(t *testing.T) {
	t.Parallel()
	now := time.Unix(1_800_000_030, 0)
	for left, want := range map[time.Duration]string{
		-time.Hour:     "[4h0m0s 24h0m0s 47h59m30s]",
		30 * time.Hour: "[34h0m0s 47h59m30s]",
		48 * time.Hour: "[]",
	} {
		var offered []time.Duration
		for _, choice := range extensions(now.Add(left), now, 48*time.Hour) {
			offered = append(offered, choice.Until.Sub(now))
		}
		if got := fmt.Sprint(offered); got != want {
			t.Errorf("with %s left, the choices are %s, want %s", left, got, want)
		}
	}
}

func TestTheAuditPageAccountsForEveryFinding(t *testing.T) {
	t.Parallel()
	page := auditPage{Summary: &audit.Summary{
		Policies: []*audit.Counts{
			{Policy: "few", Warn: 1}, {Policy: "clean"}, {Policy: "many", Constraint: "A", Deny: 4}, {Policy: "many", Constraint: "B", Audit: 3},
		},
		Namespaces: map[string]map[string]int{"few": {"docs": 1}, "many": {"docs": 1, "shop": 4}},
	}}
	page.addPolicies()
	page.addNamespaces()
	got := fmt.Sprint(page.Policies[0].tally(), page.Namespaces, page.Clean, page.Unplaced)
	if got != "{many 7} [{{shop 4} [{many 4}]} {{docs 2} [{few 1} {many 1}]}] 1 2" {
		t.Errorf("the first policy, the namespaces, the clean policies and the unplaced findings are %s", got)
	}
}
