package forge_test

import (
	"net/http"
	"strings"
	"testing"

	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
)

func TestApproval(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		s := setUp(t, f, forgetest.PullState{Fork: true})
		approval := forge.ApprovalFor(s.pull.Head())
		for name, c := range map[string]struct {
			author forgetest.User
			body   string
			want   bool
		}{
			"by a maintainer":          {forgetest.Maintainer, approval, true},
			"with thanks, and CRLF":    {forgetest.Maintainer, " " + strings.ToUpper(approval) + "\r\nThanks!", true},
			"by a stranger":            {forgetest.Stranger, approval, false},
			"by one who may only read": {forgetest.Reader, approval, false},
			"of another commit":        {forgetest.Maintainer, forge.ApprovalFor(strings.Repeat("a", 40)), false},
			"of a prefix":              {forgetest.Maintainer, forge.ApprovalFor(s.pull.Head()[:12]), false},
			"of no commit":             {forgetest.Maintainer, "/postern approve", false},
			"quoted":                   {forgetest.Maintainer, "> " + approval + "\nNo.", false},
			"Postern's own advice":     {forgetest.Postern, "<!-- postern -->\nComment:\n" + approval, false},
		} {
			s.pull.Say(c.author, c.body)
			if got, err := s.Approved(t.Context(), s.read); err != nil || got != c.want {
				t.Errorf("%s: got %v, %v", name, got, err)
			}
			s.pull.DeleteComments(c.author)
		}
	})
}

func TestKeepsOneComment(t *testing.T) {
	const marker = "<!-- marker -->"
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		s := setUp(t, f, forgetest.PullState{})
		s.pull.Say(forgetest.Stranger, marker+"\nnot yours")
		for range 120 {
			s.pull.Say(forgetest.Reader, "+1")
		}
		put := func(sticky forge.StickyComment, wantEdits int) int64 {
			t.Helper()
			sticky.Marker = marker
			id, err := s.PutComment(t.Context(), s.read, sticky)
			got := s.pull.Comments(forgetest.Postern)
			if err != nil || len(got) != 1 || got[0].ID != id || got[0].Body != marker+"\n"+sticky.Text || got[0].Edits != wantEdits {
				t.Fatalf("got comment %d and %+v, %v", id, got, err)
			}
			return id
		}
		editOnly := forge.StickyComment{Marker: marker, Text: "gone", EditOnly: true}
		if id, err := s.PutComment(t.Context(), s.read, editOnly); id != 0 || err != nil || f.Writes() > 0 {
			t.Fatalf("with nothing to edit: got %d, %v", id, err)
		}
		id := put(forge.StickyComment{Text: "one"}, 0)
		put(forge.StickyComment{ID: id, Text: "two"}, 1)
		put(forge.StickyComment{Text: "two"}, 1) // its ID was lost, and it needs no edit
		put(forge.StickyComment{Text: "three"}, 2)
		s.pull.DeleteComments(forgetest.Postern)
		put(forge.StickyComment{ID: id, Text: "four"}, 0)
		if got := s.pull.Comments(forgetest.Stranger); got[0].Edits != 0 {
			t.Errorf("another's comment was edited: %+v", got)
		}
	})
}

func TestAWorkflowsTokenFindsItsOwnComment(t *testing.T) {
	t.Parallel()
	f := forgetest.New(t, forge.GitHub)
	f.UseWorkflowToken()
	s := setUp(t, f, forgetest.PullState{})
	if login, _, err := s.Probe(t.Context(), shop); err != nil || login != "github-actions[bot]" {
		t.Fatalf("got %q, %v", login, err)
	}
	s.pull.Say(forgetest.Stranger, "<!-- marker -->")
	for _, text := range []string{"one", "two"} {
		if _, err := s.PutComment(t.Context(), s.read, forge.StickyComment{Marker: "<!-- marker -->", Text: text}); err != nil {
			t.Fatal(err)
		}
	}
	if got := s.pull.Comments(forgetest.Postern); len(got) != 1 || got[0].Edits != 1 {
		t.Errorf("want one comment, edited once, got %+v", got)
	}
}

func TestAnApproverWhoCannotBeLookedUpApprovesNothing(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		s := setUp(t, f, forgetest.PullState{Fork: true})
		s.pull.Say(forgetest.Maintainer, forge.ApprovalFor(s.pull.Head()))
		for _, status := range []int{http.StatusOK, http.StatusForbidden, http.StatusBadGateway} {
			f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				aboutRights := strings.Contains(r.URL.Path, "/collaborators/") || strings.Contains(r.URL.Path, "/members/")
				return aboutRights && forgetest.Maintenance(status)(w, r)
			})
			if approved, err := s.Approved(t.Context(), s.read); approved || err == nil {
				t.Errorf("a page with status %d gave %v, %v", status, approved, err)
			}
		}
	})
}
