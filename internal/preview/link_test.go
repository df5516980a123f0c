package preview_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
)

const staging = "https://staging.example.com staging"

func newLinkedFixture(t *testing.T) *fixture {
	return newFixture(t, blueprint.Blueprint{}, func(o *preview.Options) {
		base := o.Blueprints[""]
		base.Sleep.After = metav1.Duration{Duration: 4 * time.Hour}
		front, back := base, base
		fallback := blueprint.Address{URL: "https://staging.example.com", Namespace: "staging"}
		front.Links = map[string]blueprint.Link{"api": {Blueprint: "back", Fallback: fallback}}
		back.Repo, back.URL.Host = "acme/api", "api-{{ postern.pr }}.example.com"
		o.Blueprints["front"], o.Blueprints["back"] = front, back
	})
}

func frontPush(sha, branch string, dependsOn ...string) preview.Request {
	request := push(1, sha, configMap("api", "{{ postern.links.api.url }} {{ postern.links.api.namespace }}"), configMap("sha", sha))
	request.Blueprint, request.Branch, request.DependsOn = "front", branch, dependsOn
	return request
}

func backPush(pr int, branch string) preview.Request {
	request := push(pr, "a", configMap("a", "a"))
	request.Blueprint, request.Repo, request.Branch = "back", "acme/api", branch
	return request
}

func addressOf(e preview.Environment) string {
	return fmt.Sprintf("http://api-%d.example.com %s", e.PR, e.Namespace)
}

func (f *fixture) expectLink(front preview.Environment, want string) {
	f.t.Helper()
	f.tick()
	f.expectField(front.Namespace, configMaps, "api", "data.value", want)
}

func TestALinkFollowsTheSameBranchAsItAppearsAndGoes(t *testing.T) {
	f := newLinkedFixture(t)
	front := f.provision(frontPush("a", "cart"))
	stranger := backPush(1, "cart")
	stranger.Fork = true
	f.provision(stranger)
	f.provision(backPush(2, "other"))
	f.expectLink(front, staging)

	f.advanceClock(time.Hour)
	back := f.provision(backPush(3, "cart"))
	f.provision(backPush(4, "cart"))
	f.expectLink(front, addressOf(back))
	linked := f.status(front.ID)
	if linked.Links["api"].Environment != back.ID || !linked.ExpiresAt.Equal(*front.ExpiresAt) || linked.Vars["sha"] != "a" {
		t.Errorf("linked, it is %+v", linked)
	}
	if actions := f.tick(); actions != "" {
		t.Errorf("with nothing changed, a tick did: %s", actions)
	}

	f.teardown(back.ID)
	f.teardown(blueprint.Request{Blueprint: "back", Repo: "acme/api", PR: 4}.ID())
	f.expectLink(front, staging)
}

func TestANamedPullRequestGoesBeforeTheBranchEvenWithNoPreview(t *testing.T) {
	f := newLinkedFixture(t)
	sameBranch := f.provision(backPush(1, "cart"))
	front := f.provision(frontPush("a", "cart", "acme/library#2", "Acme/API#2"))
	f.expectLink(front, staging)
	f.expectLink(front, addressOf(f.provision(backPush(2, "other"))))

	must.Succeed(t, f.SetDependsOn(t.Context(), front.ID, nil))
	f.expectLink(front, addressOf(sameBranch))
	f.refuses(frontPush("a", "cart", "api 2"), fault.Invalid, "OWNER/NAME#NUMBER")
}

func TestALinkedEnvironmentIsAwakeWhileItIsNeeded(t *testing.T) {
	f := newLinkedFixture(t)
	back := f.provision(backPush(1, "cart"))
	f.advanceClock(3 * time.Hour)
	front := f.provision(frontPush("a", "cart"))
	expectBothAfter := func(wait time.Duration, want preview.Status) {
		t.Helper()
		f.advanceClock(wait)
		f.expectLink(front, addressOf(back))
		f.expect(f.status(front.ID), want)
		f.expect(f.status(back.ID), want)
	}

	expectBothAfter(3*time.Hour, preview.Ready)
	expectBothAfter(time.Hour, preview.Asleep)
	f.advanceClock(time.Minute)
	f.wake(front.ID)
	f.expect(f.status(back.ID), preview.Ready)
}

func TestAChainOfLinksStaysAwakeAndWakesTogetherEvenInACycle(t *testing.T) {
	names := []string{"a", "b", "c"}
	f := newFixture(t, blueprint.Blueprint{}, func(o *preview.Options) {
		for index, name := range names {
			bp := o.Blueprints[""]
			bp.Sleep.After = metav1.Duration{Duration: 4 * time.Hour}
			bp.Links = map[string]blueprint.Link{"next": {Blueprint: names[(index+1)%len(names)]}}
			o.Blueprints[name] = bp
		}
	})
	var ids []string
	for _, name := range names {
		request := push(1, "a", configMap("next", "at {{ postern.links.next.namespace }}"))
		request.Blueprint, request.Branch = name, "cart"
		ids = append(ids, f.provision(request).ID)
	}
	expectAllAfter := func(wait time.Duration, want preview.Status) {
		t.Helper()
		f.advanceClock(wait)
		f.tick()
		for _, id := range ids {
			f.expect(f.status(id), want)
		}
	}

	expectAllAfter(0, preview.Ready)
	expectAllAfter(3*time.Hour, preview.Ready)
	f.wake(ids[0])
	expectAllAfter(3*time.Hour, preview.Ready)
	expectAllAfter(time.Hour, preview.Asleep)
	f.wake(ids[0])
	expectAllAfter(0, preview.Ready)
}

func TestFollowingALinkSurvivesAKillARaceAndANewerPush(t *testing.T) {
	f := newLinkedFixture(t)
	front := f.provision(frontPush("a", "cart"))
	one, two := f.provision(backPush(1, "x")), f.provision(backPush(2, "y"))
	name := func(back preview.Environment) {
		must.Succeed(t, f.SetDependsOn(t.Context(), front.ID, []string{fmt.Sprint("acme/api#", back.PR)}))
	}
	tick := func(ctx context.Context, process *fixture) { _, _ = process.Tick(ctx) }

	for nth := 1; nth <= 3; nth++ { // the plan, the record, and an object or the old plan
		name(one)
		if !f.interrupt(nth, func() {}, tick) {
			t.Fatalf("the tick made no write %d", nth)
		}
		f.expectLink(front, addressOf(one))

		name(two)
		sha := fmt.Sprint("newer", nth)
		f.interrupt(nth, func() { f.provision(frontPush(sha, "cart")) }, tick)
		f.expectLink(front, staging)
		f.expectField(front.Namespace, configMaps, "sha", "data.value", sha)
	}

	name(two)
	var both sync.WaitGroup
	for _, replica := range []*fixture{f, f.as(f.cluster)} {
		both.Go(func() { tick(t.Context(), replica) })
	}
	both.Wait()
	f.expectLink(front, addressOf(two))
	entries := must.Get(f.History(t.Context(), front.ID))(t).Entries
	if last := entries[len(entries)-2:]; last[0].Action != preview.ActionPush || last[1].Action != preview.ActionLink {
		t.Errorf("the history ends in %+v", last)
	}
}

func TestALinkThatCannotBeFollowedIsReportedAndTriedLater(t *testing.T) {
	f := newLinkedFixture(t)
	request := frontPush("a", "cart")
	request.Files["more.yaml"] = configMap(`"{{ postern.links.api.namespace }}"`, "x")
	back := f.provision(backPush(1, "other"))
	request.Files["taken.yaml"] = configMap(back.Namespace, "y")
	front := f.provision(request)

	must.Succeed(t, f.SetDependsOn(t.Context(), front.ID, []string{"acme/api#1"}))
	for _, want := range []bool{true, false, true} {
		if actions := f.tick(); strings.Contains(actions, "followed its links: ") != want {
			t.Fatalf("the tick did: %q", actions)
		}
		f.advanceClock(90 * time.Second)
	}
	f.expectField(front.Namespace, configMaps, "api", "data.value", staging)
	entries := must.Get(f.History(t.Context(), front.ID))(t).Entries
	if len(entries) != 2 || entries[1].Outcome != preview.OutcomeRefused {
		t.Errorf("the history is %+v", entries)
	}
}
