package events

import (
	"testing"
	"time"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
)

func TestAPullRequestIsReadOnceMoreIfACommentCouldHaveLeftNoTrace(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		changed := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
		untraced := map[forge.Kind]time.Duration{forge.GitHub: time.Second, forge.GitLab: time.Minute}[f.Kind]
		now := changed.Add(untraced - time.Millisecond)
		clock := func() time.Time { return now }

		shop := f.Repo("acme/shop")
		shop.Open(1, forgetest.PullState{Commit: shop.Commit(nil), UpdatedAt: changed})
		client := must.Get(forge.New("hub", f.Config, forge.Options{Secrets: &secret.Resolver{}, Now: clock}))(t)
		listed := must.Get(client.OpenPullRequests(t.Context(), "acme/shop"))(t)[0]
		r := reconciler{options: Options{Now: clock}, repo: &repo{name: "acme/shop", forge: client}, record: pullRecord{Number: 1}}

		if !r.syncPreviews(t.Context()) || r.record.outdatedBy(listed, now) {
			t.Fatalf("it is due again at once, after %v", r.actions)
		}
		now = now.Add(5 * time.Second)
		if !r.record.outdatedBy(listed, now) {
			t.Error("the sweep would miss a command that came just after the read")
		}
		if !r.syncPreviews(t.Context()) || r.record.outdatedBy(listed, now.Add(time.Hour)) {
			t.Errorf("it is due a third time, after %v", r.actions)
		}
	})
}
