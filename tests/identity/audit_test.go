package identity_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

func TestEveryWriteAndRefusalLeavesOneLine(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const one = "/v1/environments/{id}"
	id := s.create(t, preview.Request{Blueprint: "shop", PR: 1}).ID
	path := "/v1/environments/" + id
	robot, account := s.as(t, viewer), "system:serviceaccount:"+s.accounts+":viewer"
	forTheCluster := s.withToken(s.postern.Cluster.Token(t, s.accounts, viewer))

	robot.Call(t, http.MethodGet, path, nil).Expect(t, http.StatusOK)
	robot.Call(t, http.MethodDelete, path, nil).Expect(t, http.StatusForbidden)
	forTheCluster.Call(t, http.MethodGet, path, nil).Expect(t, http.StatusUnauthorized)
	s.Call(t, http.MethodPost, path+"/unpin", "{}").Expect(t, http.StatusConflict)
	s.issuer.SignIn(t, s.withToken(""), "staff", stranger).Expect(t, http.StatusForbidden)
	browser, csrf := s.signIn(t, developer)
	browser.Call(t, http.MethodPost, "/console/environments/"+id+"/teardown", "csrf="+csrf).Expect(t, http.StatusSeeOther)

	const person = "staff:developer@example.com"
	want := []auditLine{
		{Caller: "API token", Action: "POST /v1/environments", Environment: id, Outcome: "done"},
		{
			Caller: "cluster:" + account, Subject: account, Action: "DELETE " + one, Environment: id, Outcome: "refused",
			Reason: "this needs the role developer, which cluster:" + account + " does not have",
		},
		{Caller: "anonymous", Action: "GET " + one, Environment: id, Outcome: "refused", Reason: `the token is not for the audience "postern"`},
		{
			Caller: "API token", Action: "POST " + one + "/unpin", Environment: id, Outcome: "failed",
			Reason: "environment " + id + " is not pinned",
		},
		{
			Caller: "staff:stranger@example.com", Subject: "id-stranger", Action: "GET /console/callback", Outcome: "refused",
			Reason: "no grant gives staff:stranger@example.com a role",
		},
		{Caller: person, Subject: "id-developer", Action: "GET /console/callback", Outcome: "done"},
		{Caller: person, Subject: "id-developer", Action: "POST /console/environments/{id}/teardown", Environment: id, Outcome: "done"},
	}
	s.awaitAudit(t, want[len(want)-1])
	if diff := cmp.Diff(want, s.auditLines()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	s.Call(t, http.MethodGet, path+"/history", nil).Expect(t, http.StatusOK, `"by":"`+person+`","action":"teardown"`)
	for _, secret := range []string{robot.Token, forTheCluster.Token, s.Token, s.issuer.ClientSecret, csrf} {
		if strings.Contains(s.Process.Output(), secret) {
			t.Errorf("the log holds %q", secret)
		}
	}

	brief := s.create(t, preview.Request{Blueprint: "shop", PR: 2, TTL: "1s"}).ID
	sandboxtest.Eventually(t, func() error {
		s.Call(t, http.MethodPost, "/v1/tick", nil)
		if history := s.Call(t, http.MethodGet, "/v1/environments/"+brief+"/history", nil); !strings.Contains(history.Body, "expire") {
			return errors.New(history.String())
		}
		return nil
	})
	s.awaitAudit(t, auditLine{Caller: "postern", Action: "expire", Environment: brief, Outcome: "done"})
}
