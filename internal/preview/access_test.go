package preview_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/kube/logs"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source/chartrepo"
	"postern.dev/postern/internal/sandbox/apiproxy"
)

// developerOf gives the context of a call that the gateway has admitted.
func developerOf(t *testing.T, repo string) context.Context {
	t.Helper()
	who := caller.Caller{Name: "ci:author", Subject: "job", Rights: []caller.Right{{Role: caller.Developer, Repos: []string{repo}}}}
	return must.Get(caller.Admit(t.Context(), who, caller.Developer))(t)
}

func pushTo(repo string, pr int, manifests ...string) preview.Request {
	request := push(pr, "a", append(manifests, configMap("repo", repo))...)
	request.Repo = repo
	return request
}

func TestADefaultBlueprintThatGivesAccessIsNotForEveryDeveloper(t *testing.T) {
	t.Parallel()
	private := chartrepo.Repository{URL: "https://charts.example.com", Username: "robot"}
	private.Password.Env = "PASSWORD"
	var charts blueprint.Blueprint
	charts.Helm.Repositories = []chartrepo.Repository{private}
	for name, bp := range map[string]blueprint.Blueprint{
		"copied Secrets": {CopySecrets: []string{"registry"}},
		"links":          {Links: map[string]blueprint.Link{"api": {Blueprint: "back"}}},
		"a password":     charts,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, bp)
			ctx, trail := caller.Trace(developerOf(t, "acme/shop"))
			_, err := f.Provision(ctx, pushTo("acme/shop", 1))
			expectFault(t, err, fault.Denied, "only an admin", "a blueprint whose repo is acme/shop")
			f.expectNoWrites()
			if got, want := trail.Line().Environment, (blueprint.Request{Repo: "acme/shop", PR: 1}).ID(); got != want {
				t.Errorf("the audit line names %q, want %q", got, want)
			}
		})
	}
}

func TestARemovedBlueprintsErrorNamesNoOther(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{}, func(o *preview.Options) {
		o.Blueprints["shop"] = blueprint.Blueprint{Repo: "acme/shop", Namespace: o.Blueprints[""].Namespace}
		o.Blueprints["merger"] = blueprint.Blueprint{Repo: "acme/merger"}
	})
	ctx, request := developerOf(t, "acme/shop"), pushTo("acme/shop", 1)
	request.Blueprint = "shop"
	made := must.Get(f.Provision(ctx, request))(t)
	delete(f.options.Blueprints, "shop")

	_, limitErr := f.MaxTTL(made)
	_, extendErr := f.Extend(ctx, made.ID, 0)
	_, redeployErr := f.Run(ctx, made.ID, preview.Command{Action: preview.ActionRedeploy})
	for _, err := range []error{limitErr, extendErr, redeployErr} {
		expectFault(t, err, fault.Invalid, `there is no blueprint "shop" any more`)
		if strings.Contains(err.Error(), "merger") {
			t.Errorf("the error names another repository's blueprint: %v", err)
		}
	}
}

func TestABranchCannotLeadToAnotherRepositorysArchive(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{}, func(o *preview.Options) {
		o.Blueprints["shop"] = blueprint.Blueprint{Forge: "github", Repo: "acme/shop"}
		o.Fetcher = fetcher(func(request blueprint.Request) (preview.Checkout, error) {
			return preview.Checkout{}, fmt.Errorf("it fetched %s", request.Branch)
		})
	})
	for _, branch := range []string{"../../api/tarball/main", "main/../../../api/tarball", ".."} {
		f.refuses(preview.Request{Blueprint: "shop", Key: "demo", Branch: branch}, fault.Invalid, "is not a branch's name")
	}
}

func TestALinkGivesAnAddressAndAWakeAndNothingElse(t *testing.T) {
	var audit bytes.Buffer
	f := newFixture(t, blueprint.Blueprint{}, func(o *preview.Options) {
		front, back := o.Blueprints[""], o.Blueprints[""]
		front.Repo, front.Links = "acme/shop", map[string]blueprint.Link{"api": {Blueprint: "back"}}
		back.Repo = "acme/api"
		o.Blueprints["front"], o.Blueprints["back"] = front, back
		o.AuditLog = slog.New(slog.NewTextHandler(&audit, nil))
	})
	ctx, _ := caller.Trace(developerOf(t, "acme/shop"))
	back := f.provision(backPush(1, "cart"))
	f.provision(pushTo("acme/billing", 1))

	front := must.Get(f.Provision(ctx, frontPush("a", "other", "acme/billing#1")))(t)
	if link := front.Links["api"]; link != (preview.Link{}) {
		t.Errorf("a request led the link out of its blueprint, to %+v", link)
	}
	front = must.Get(f.Provision(ctx, frontPush("a", "other", "acme/api#1")))(t)
	if link := front.Links["api"]; link != (preview.Link{Environment: back.ID, Namespace: back.Namespace}) {
		t.Errorf("the link is %+v", link)
	}

	f.sleep(back.ID)
	f.advanceClock(time.Minute)
	audit.Reset()
	must.Get(f.Wake(ctx, front.ID))(t)
	if woken := f.expect(f.status(back.ID), preview.Ready); !woken.ExpiresAt.Equal(*back.ExpiresAt) {
		t.Errorf("its expiry has moved from %s to %s", back.ExpiresAt, woken.ExpiresAt)
	}
	want := "caller=ci:author subject=job action=wake environment=" + back.ID + " outcome=done\n"
	if got := audit.String(); !strings.HasSuffix(got, want) || strings.Count(got, "\n") != 1 {
		t.Errorf("the audit has %q, want only %q", got, want)
	}

	_, statusErr := f.Status(ctx, back.ID)
	_, logsErr := f.Logs(ctx, back.ID, logs.Query{})
	_, historyErr := f.History(ctx, back.ID)
	_, teardownErr := f.Teardown(ctx, back.ID)
	for _, err := range []error{statusErr, logsErr, historyErr, teardownErr} {
		expectFault(t, err, fault.Denied)
	}
}

func TestADeveloperCannotTakeTheHostOfAnotherRepositorysEnvironment(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	routed := ingress("shop", "rules: [{host: "+string(f.module)+".example.com}]")
	shop, ctx := f.provision(pushTo("acme/shop", 1, routed)), developerOf(t, "acme/docs")

	_, err := f.Provision(ctx, pushTo("acme/docs", 1, routed))
	expectFault(t, err, fault.Denied, "is taken by an environment that is not this repository's")
	must.Get(f.Provision(developerOf(t, "acme/shop"), pushTo("acme/shop", 2, routed)))(t)

	// Once an admin has let them share it, pushes go on.
	f.provision(pushTo("acme/docs", 1, routed))
	warnings := strings.Join(must.Get(f.Provision(ctx, pushTo("acme/docs", 1, routed)))(t).Warnings, "\n")
	if !strings.Contains(warnings, "already taken by an environment that is not this repository's") || strings.Contains(warnings, shop.ID) {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestAHostThatIsTakenWhileALinkedPushIsRenderedIsRefused(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{}, func(o *preview.Options) {
		front, back := o.Blueprints[""], o.Blueprints[""]
		front.Repo, front.Links = "acme/shop", map[string]blueprint.Link{"api": {Blueprint: "back"}}
		o.Blueprints["front"], o.Blueprints["back"] = front, back
	})
	routed := ingress("shop", "rules: [{host: "+string(f.module)+".example.com}]")
	late := f.interruptedBy(func() error {
		_, err := f.Provision(t.Context(), pushTo("acme/docs", 1, routed))
		return err
	})

	request := pushTo("acme/shop", 1, routed)
	request.Blueprint = "front"
	_, err := late.Provision(developerOf(t, "acme/shop"), request)
	expectFault(t, err, fault.Denied, "is taken by an environment that is not this repository's")
}

func TestASurveyHasOnlyWhatTheCallerReaches(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	own, other := f.provision(pushTo("acme/shop", 1)), f.provision(pushTo("other/shop", 1))
	showAll := func(preview.Survey) []string { return []string{own.ID, other.ID} }
	if items := must.Get(f.Survey(t.Context(), showAll))(t).Items; len(items) != 2 {
		t.Fatalf("an admin sees %+v", items)
	}

	items := must.Get(f.Survey(developerOf(t, "acme/shop"), showAll))(t).Items
	if len(items) != 1 || items[0].ID != own.ID || items[0].Status != preview.Ready {
		t.Errorf("a developer sees %+v", items)
	}
}

func TestAPageAndItsTokenNameOnlyWhatTheCallerReaches(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	var own []string
	for pr, owner := range []string{"acme", "other", "acme", "acme", "other"} {
		if made := f.provision(pushTo(owner+"/shop", pr+1)); owner == "acme" {
			own = append(own, made.ID)
		}
	}

	var listed []string
	query := preview.Query{Limit: 2}
	for _, next := range []string{own[1], ""} {
		page := must.Get(f.List(developerOf(t, "acme/shop"), query))(t)
		for _, item := range page.Items {
			listed = append(listed, item.ID)
		}
		if page.Continue != next {
			t.Fatalf("the token is %q, want %q", page.Continue, next)
		}
		query.Continue = next
	}
	if !slices.Equal(listed, own) {
		t.Errorf("got %v, want %v", listed, own)
	}

	for _, ctx := range []context.Context{developerOf(t, "acme/shop"), t.Context()} {
		f.tap.Take()
		query.Continue = must.Get(f.List(ctx, preview.Query{Limit: 2}))(t).Continue
		if calls := f.tap.Take(); len(calls) != 1+2*2 {
			t.Errorf("want the list of records, and a namespace and a list for each of the two that are shown; got %v", calls)
		}
	}
	_, err := f.List(developerOf(t, "acme/shop"), query) // with the admin's token
	expectFault(t, err, fault.Invalid, "continue token")
}

// collidingRepos gives two repositories whose first pull requests have one id. It takes a few thousand tries.
func collidingRepos() (first, second string) {
	byID := map[string]string{}
	for owner := 0; ; owner++ {
		repo := fmt.Sprintf("owner-%d/shop", owner)
		id := blueprint.Request{Repo: repo, PR: 1}.ID()
		if earlier, taken := byID[id]; taken {
			return earlier, repo
		}
		byID[id] = repo
	}
}

func TestAnEnvironmentIsNotReplacedByAnotherWithItsID(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	first, second := collidingRepos()

	// The first is created after the second has been planned, and just before that is stored.
	var made preview.Environment
	var madeErr error
	var once sync.Once
	late := f.as(f.cluster)
	late.tap.SetHook(func(call apiproxy.Call, deliver func() int) bool {
		if call.Writes() {
			once.Do(func() { made, madeErr = f.Provision(t.Context(), pushTo(first, 1)) })
		}
		return deliver() != 0
	})
	_, err := late.Provision(developerOf(t, second), pushTo(second, 1))
	once.Do(func() { t.Fatalf("it wrote nothing, and gave %v", err) })
	must.Succeed(t, madeErr)
	expectFault(t, err, fault.Denied, made.ID)

	f.refuses(pushTo(second, 1), fault.Conflict, "is taken by another environment")
	f.expectField(made.Namespace, configMaps, "repo", "data.value", first)
}
