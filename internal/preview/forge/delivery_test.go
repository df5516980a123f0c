package forge_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
)

func TestADeliveryIsReducedToWhatToLookAt(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		s := setUp(t, f, forgetest.PullState{})
		head, pull := s.pull.Head(), forge.Delivery{Repo: shop, Number: 7}
		check := forge.Delivery{Repo: shop, Commit: head, Checks: []string{"image"}}
		type row struct {
			sent forgetest.Delivery
			want forge.Delivery
		}
		rows := []row{
			{s.pull.Event("opened"), pull},
			{s.pull.Event("synchronize"), pull},
			{s.pull.Event("closed"), pull},
			{s.pull.Say(forgetest.Maintainer, forge.ApprovalFor(head)), pull},
			{s.pull.Say(forgetest.Maintainer, "Looks good"), forge.Delivery{Ignored: "the comment is not a command on a pull request"}},
			{s.repo.Check(head, "image", forge.Passed), check},
		}
		if f.Kind == forge.GitHub {
			form := f.Sign("pull_request", []byte("payload="+url.QueryEscape(string(s.pull.Event("labeled").Body))))
			form.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			rows = append(rows,
				row{form, pull},
				row{f.Sign("status", []byte(`{"repository": {"full_name": "acme/shop"}, "context": "image", "sha": "`+head+`"}`)), check},
				row{s.pull.Event("assigned"), forge.Delivery{Ignored: "the action assigned changes no preview"}},
				row{f.Sign("push", []byte("anything")), forge.Delivery{Ignored: "the event push changes no preview"}})
		} else {
			const project = `"project": {"path_with_namespace": "acme/shop"}`
			rows = append(rows,
				row{f.Sign("Pipeline Hook", []byte(`{"object_kind": "pipeline", `+project+`, "builds": [{"name": "image"}], `+
					`"object_attributes": {"iid": 3, "sha": "`+head+`"}}`)), check},
				row{f.Sign("System Hook", []byte(`{"object_kind": "merge_request", `+project+`, `+
					`"object_attributes": {"id": 99, "iid": 7, "action": "merge"}}`)), pull},
				row{f.Sign("Release Hook", []byte(`{"object_kind": "release", "builds": 3}`)),
					forge.Delivery{Ignored: "the event release changes no preview"}})
		}
		for _, r := range rows {
			got, err := s.Receive(t.Context(), r.sent.Header, r.sent.Body)
			if diff := cmp.Diff(r.want, got); err != nil || diff != "" {
				t.Errorf("%.80s: %v\n%s", r.sent.Body, err, diff)
			}
		}
	})
}

func TestABrokenDeliveryIsInvalid(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		client := connect(t, f.Config, time.Now)
		for body, want := range map[string]string{
			`{"action": "ope`: "the delivery's body",

			`{"action": "opened", "object_kind": "merge_request"}`: "names no repo",
			`{"action": "opened", "object_kind": "merge_request", ` +
				`"repository": {"full_name": "a/b"}, "project": {"path_with_namespace": "a/b"}}`: "names no pull request",
		} {
			sent := f.Sign("pull_request", []byte(body))
			_, err := client.Receive(t.Context(), sent.Header, sent.Body)
			wantError(t, err, fault.Invalid, want)
		}
	})
}

func TestOnlyTheSecretSigns(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		sent := f.Sign("ping", []byte("{}"))
		receive := func(ref secret.Ref, header http.Header) error {
			f.Config.Secret = ref
			_, err := connect(t, f.Config, time.Now).Receive(t.Context(), header, sent.Body)
			return err
		}
		if err := receive(f.Secret("the-next-secret\n"+forgetest.WebhookSecret), sent.Header); err != nil {
			t.Errorf("during a rotation: %v", err)
		}
		wantError(t, receive(f.Secret("another"), sent.Header), fault.Unauthorized, "signature")
		wantError(t, receive(f.Secret(forgetest.WebhookSecret), http.Header{}), fault.Unauthorized, "signature")
		wantError(t, receive(secret.Ref{}, http.Header{}), fault.Unauthorized, "has no webhook secret")
		wantError(t, receive(f.Secret(""), http.Header{}), fault.Unavailable, "empty")
	})
}

// The example in GitHub's guide to validating deliveries.
func TestGitHubsPublishedSignature(t *testing.T) {
	f := forgetest.New(t, forge.GitHub)
	f.Config.Secret = f.Secret("It's a Secret to Everybody")
	client := connect(t, f.Config, time.Now)
	header := http.Header{"X-Hub-Signature-256": {"sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}}
	if _, err := client.Receive(t.Context(), header, []byte("Hello, World!")); err != nil {
		t.Error(err)
	}
	_, err := client.Receive(t.Context(), header, []byte("Hello, World?"))
	wantError(t, err, fault.Unauthorized, "signature")
}

// The example that the Standard Webhooks libraries are tested with.
func TestGitLabsSigningToken(t *testing.T) {
	const token, body = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", `{"test": 2432232314}`
	f, now := forgetest.New(t, forge.GitLab), time.Unix(1614265330, 0)
	f.Config.Secret = f.Secret(token)
	client := connect(t, f.Config, func() time.Time { return now })
	signed := http.Header{
		"Webhook-Id": {"msg_p5jXN8AQM9LWM0D4loKWxJek"}, "Webhook-Timestamp": {"1614265330"},
		"Webhook-Signature": {"v1,b2xkIGtleQ== v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="},
	}
	if _, err := client.Receive(t.Context(), signed, []byte(body)); err != nil {
		t.Error(err)
	}
	_, err := client.Receive(t.Context(), signed, []byte(body+" "))
	wantError(t, err, fault.Unauthorized, "signature")
	_, err = client.Receive(t.Context(), http.Header{"X-Gitlab-Token": {token}}, []byte(body))
	wantError(t, err, fault.Unauthorized, "signature")
	now = now.Add(6 * time.Minute)
	_, err = client.Receive(t.Context(), signed, []byte(body))
	wantError(t, err, fault.Unauthorized, "too old")
}

func FuzzReceive(f *testing.F) {
	f.Add("pull_request", `{"action": "opened", "number": 1, "repository": {"full_name": "a/b"}}`)
	approval := forge.ApprovalFor(strings.Repeat("a", 40))
	f.Add("issue_comment", `{"issue": {"number": 1, "pull_request": {}}, "comment": {"body": "`+approval+`"}}`)
	f.Add("check_run", `{"check_run": null, "object_kind": "pipeline", "builds": [null]}`)
	f.Add("status", `{"object_kind": "note", "object_attributes": {"note": "/postern"}}`)
	clients := map[*forgetest.Forge]*forge.Client{}
	for _, kind := range []forge.Kind{forge.GitHub, forge.GitLab} {
		server := forgetest.New(f, kind)
		clients[server] = connect(f, server.Config, time.Now)
	}
	f.Fuzz(func(t *testing.T, event, body string) {
		for server, client := range clients {
			sent := server.Sign(event, []byte(body))
			got, err := client.Receive(t.Context(), sent.Header, sent.Body)
			usable := got.Ignored != "" || got.Repo != "" && (got.Number > 0 || got.Commit != "")
			if usable == (err != nil) || err != nil && fault.KindOf(err) != fault.Invalid {
				t.Errorf("%s: got %+v, %v", server.Kind, got, err)
			}
		}
	})
}

func FuzzForgedSignature(f *testing.F) {
	f.Add("1614265330", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=")
	f.Add("-9223372036854775808", "v1, v1")
	f.Add("", "sha256=")
	var clients []*forge.Client
	for _, kind := range []forge.Kind{forge.GitHub, forge.GitLab} {
		server := forgetest.New(f, kind)
		server.Config.Secret = server.Secret("whsec_c2VjcmV0")
		clients = append(clients, connect(f, server.Config, func() time.Time { return time.Unix(1614265330, 0) }))
	}
	f.Fuzz(func(t *testing.T, timestamp, signature string) {
		header := http.Header{"Webhook-Timestamp": {timestamp}, "Webhook-Signature": {signature}, "X-Hub-Signature-256": {signature}}
		for _, client := range clients {
			_, err := client.Receive(t.Context(), header, []byte("{}"))
			wantError(t, err, fault.Unauthorized, "signature")
		}
	})
}
