package forges_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/preview/forge/trigger"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

const replyMark = " answers "

func withColour() blueprint.Blueprint {
	return blueprint.Blueprint{Vars: map[string]string{"colour": "red", "size": "small"}, Settable: []string{"colour"}}
}

func coloured(text string) forgetest.Files { return settings(text + " {{ postern.colour }}") }

func replies(pull *forgetest.Pull) []forgetest.Comment {
	return slices.DeleteFunc(pull.Comments(forgetest.Postern), func(c forgetest.Comment) bool { return !strings.Contains(c.Body, replyMark) })
}

// replied holds if there are this many replies, and the last has the text.
func replied(pull *forgetest.Pull, count int, text string) check {
	return func() error {
		if got := replies(pull); len(got) != count || !strings.Contains(got[count-1].Body, text) {
			return fmt.Errorf("want reply %d with %q, got %+v", count, text, got)
		}
		return nil
	}
}

// reports is says for a pull request that has replies too.
func reports(pull *forgetest.Pull, text string) check {
	return func() error {
		comments := pull.Comments(forgetest.Postern)
		if !slices.ContainsFunc(comments, func(c forgetest.Comment) bool {
			return !strings.Contains(c.Body, replyMark) && strings.Contains(c.Body, text)
		}) {
			return fmt.Errorf("want the comment to have %q, got %+v", text, comments)
		}
		return nil
	}
}

func (s fixture) command(pull *forgetest.Pull, text, reply string) {
	s.t.Helper()
	count := len(replies(pull))
	s.deliver(pull.Say(forgetest.Maintainer, "/postern "+text))
	s.until(replied(pull, count+1, reply), s.reconciled)
}

// commandsRun lists what comments have done to a preview.
func (s fixture) commandsRun(pull *forgetest.Pull) (actions []string) {
	s.t.Helper()
	var history preview.History
	s.api.Call(s.t, http.MethodGet, "/v1/environments/"+s.id("shop", pull)+"/history", nil).Expect(s.t, http.StatusOK).Decode(s.t, &history)
	for _, entry := range history.Entries {
		if entry.By == "maintainer on hub" && entry.Key != "" {
			actions = append(actions, string(entry.Action))
		}
	}
	return actions
}

func TestAPinAndAVariableLastAcrossPushes(t *testing.T) {
	onEachForge(t, func(t *testing.T, f *forgetest.Forge) {
		s := newFixture(t, f, echo, notSweeping, blueprintSet{"shop": withColour()})
		pull := s.open(1, coloured("one"), forgetest.PullState{})
		first := pull.Head()
		s.deliver(pull.Event("opened"))
		s.until(says(pull, "is ready"))
		pushAndExpect := func(text string, checks ...check) {
			pull.Push(coloured(text))
			s.deliver(pull.Event("synchronize"))
			s.until(append(checks, s.reconciled)...)
		}

		s.command(pull, "set colour=sky blue", "has the new value")
		pushAndExpect("two")
		s.until(s.serves("shop", pull, "two sky blue", pull.Head()))
		s.command(pull, "pin "+first[:7], "is pinned")
		pushAndExpect("three", s.marked("shop", pull, "pending"), reports(pull, "It is pinned"))
		s.now(s.serves("shop", pull, "one sky blue", first))
		s.provision(`{"blueprint": "shop", "pr": 1, "sha": "`+pull.Head()+`"}`).Expect(t, http.StatusConflict, "unpin it first")
		s.command(pull, "unpin", "is unpinned")
		s.until(s.serves("shop", pull, "three sky blue", pull.Head()), s.marked("shop", pull, "success"))

		id := s.id("shop", pull)
		s.postern.Run(t, "provision", "--blueprint", "shop", "--pr", "1", "--var", "colour=green").Expect(t, 0, "colour=green")
		pushAndExpect("four")
		s.until(s.serves("shop", pull, "four green", pull.Head()))
		s.postern.With("USER", "tester").Run(t, "unset", id, "colour", "--wait").Expect(t, 0, "ready")
		s.now(s.serves("shop", pull, "four red", pull.Head()))
		s.postern.Run(t, "history", id).Expect(t, 0, "pull request on hub", "maintainer on hub", "set colour=sky blue", "tester on the CLI")
	})
}

func TestBadCommandsAreToldWhatIsAccepted(t *testing.T) {
	s := newFixture(t, onGitHub(t), echo, sweeping, blueprintSet{"shop": withColour()})
	pull := s.open(1, coloured("one"), forgetest.PullState{})
	another := s.open(2, coloured("another"), forgetest.PullState{Draft: true})
	s.until(says(pull, "is ready", "Comment `/postern help`"))

	cases := [][2]string{
		{"", "/postern pin SHA"}, {"HELP\r\nplease", "has these variables: `colour`"}, {"dance @everyone", "The commands are `redeploy`"},
		{"set size=large", "the blueprint offers: colour"}, {"set colour", "NAME=VALUE"}, {"unset colour", "has not been set"},
		{"pin main", "first 7 characters"}, {"pin " + another.Head(), "not a commit of this pull request"}, {"unpin", "is not pinned"},
		{"extend 3d", "such as 90m"}, {"extend 9999h", "longer than the maximum"}, {"reset everything", "does not take"},
		{"reset --blueprint api", "this repository has: shop"}, {"approve 8202758", "whole hash"},
	}
	pull.Say(forgetest.Maintainer, "Try this:\n/postern teardown")
	pull.Say(forgetest.Reader, "/postern teardown")
	pull.Say(forgetest.Reader, "/postern reset")
	for _, c := range cases {
		pull.Say(forgetest.Maintainer, "/postern "+c[0])
	}
	// No delivery is sent, so it is the sweep that finds them. GitHub's times are in whole seconds.
	pull.Change(func(state *forgetest.PullState) { state.UpdatedAt = time.Now().Add(time.Minute) })
	s.until(replied(pull, len(cases)+1, ""))

	for index, c := range slices.Insert(cases, 0, [2]string{"teardown", "Only those who may push"}) {
		if got := replies(pull)[index].Body; !strings.Contains(got, c[1]) {
			t.Errorf("%q was answered with %q, want %q", c[0], got, c[1])
		}
	}
	s.command(another, "redeploy", "has no preview")
	if run := s.commandsRun(pull); len(run) > 0 {
		t.Errorf("these were run: %v", run)
	}
}

func TestNoCommandDeploysWhatAPushWouldNot(t *testing.T) {
	b := withColour()
	b.PullRequests = trigger.Rules{WaitForCheck: "image"}
	s := newFixture(t, onGitHub(t), echo, notSweeping, blueprintSet{"shop": b})
	pull := s.open(1, coloured("one"), forgetest.PullState{Fork: true})
	first := pull.Head()
	s.command(pull, "redeploy", "a maintainer must first comment")
	pull.Say(forgetest.Maintainer, forge.ApprovalFor(first))
	s.command(pull, "reset", "the check image has not passed")
	s.now(s.never("shop", pull))
	s.deliver(s.repo.Check(first, "image", forge.Passed))
	s.until(s.serves("shop", pull, "one red", first))

	unapproved := pull.Push(coloured("two"))
	s.repo.Check(unapproved, "image", forge.Passed)
	s.command(pull, "pin "+unapproved, "a maintainer must first comment")
	s.command(pull, "set colour=blue", "has the new value")
	s.command(pull, "pin "+first, "is pinned")
	s.command(pull, "unpin", "it is unpinned, but")
	s.until(s.serves("shop", pull, "one blue", first), reports(pull, "needs approval"))
}

func TestATeardownStopsACommitThatIsStillWaiting(t *testing.T) {
	s := newFixture(t, onGitHub(t), echo, notSweeping, blueprintSet{"shop": {PullRequests: trigger.Rules{WaitForCheck: "image"}}})
	pull := s.open(1, settings("one"), forgetest.PullState{})
	s.command(pull, "teardown", "is being torn down")
	s.deliver(s.repo.Check(pull.Head(), "image", forge.Passed), pull.Event("edited"))
	s.until(s.reconciled, reports(pull, "was torn down"))
	s.now(s.never("shop", pull))
	s.command(pull, "redeploy", "is being redeployed")
	s.until(s.serves("shop", pull, "one", pull.Head()), reports(pull, "is ready"))
}

// everyCommand gives each that changes something, in an order in which all succeed.
func everyCommand(pull *forgetest.Pull) (texts, actions []string) {
	texts = []string{
		"set colour=blue", "unset colour", "pin " + pull.Head(), "unpin", "extend", "sleep", "wake", "redeploy", "reset", "teardown",
	}
	for _, text := range texts {
		actions = append(actions, strings.Fields(text)[0])
	}
	return texts, actions
}

func TestEachCommandRunsOnceThroughTwoGateways(t *testing.T) {
	s := newFixture(t, onGitHub(t), echo, notSweeping, blueprintSet{"shop": withColour()})
	other := s
	other.api = echo(t, s.postern)
	pull := s.open(1, coloured("one"), forgetest.PullState{})
	s.deliver(pull.Event("opened"))
	s.until(says(pull, "is ready"))

	texts, want := everyCommand(pull)
	var deliveries []forgetest.Delivery
	for index, text := range texts {
		delivery := pull.Say(forgetest.Maintainer, "/postern "+text)
		deliveries = append(deliveries, delivery)
		var senders sync.WaitGroup
		for _, replica := range []fixture{s, other} {
			senders.Go(func() {
				if reply, err := replica.post(delivery); err != nil || reply.Status != http.StatusAccepted {
					t.Errorf("%s: %v, %v", text, reply, err)
				}
			})
		}
		senders.Wait()
		s.until(replied(pull, index+1, "Preview `shop` "))
	}
	s.until(reports(pull, "was torn down"))

	// Closing removes the record, so that only the replies say what has been done.
	pull.Become(forgetest.Closed)
	s.deliver(pull.Event("closed"))
	s.until(s.noRecords)
	pull.Become(forgetest.Open)
	other.deliver(deliveries...)
	s.until(s.reconciled, s.is("shop", pull, preview.Provisioning, preview.Ready), replied(pull, len(texts), ""))
	if got := s.commandsRun(pull); !slices.Equal(got, want) {
		t.Errorf("ran %v, want %v", got, want)
	}
}

func TestEachCommandRunsOnceIfTheGatewayIsKilledBeforeItsReply(t *testing.T) {
	s := newFixture(t, onGitHub(t), nil, notSweeping, blueprintSet{"shop": withColour()})
	gateway := s.postern.Serve(t, "--tick-interval=0")
	s.api = gateway.Endpoint
	pull := s.open(1, coloured("one"), forgetest.PullState{})
	s.deliver(pull.Event("opened"))
	s.until(says(pull, "is ready"))

	texts, want := everyCommand(pull)
	for index, text := range texts {
		process := gateway.Process
		s.forge.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			isReply := bytes.Contains(body, []byte(replyMark))
			if isReply {
				process.Kill()
			}
			return isReply
		})
		_, _ = s.post(pull.Say(forgetest.Maintainer, "/postern "+text)) // the answer may die with the gateway
		select {
		case <-process.Done():
		case <-time.After(sandboxtest.Patience):
			t.Fatalf("%s was never answered", text)
		}
		s.forge.Intercept(nil)
		s.expireLocks()
		gateway.Restart(t)
		s.until(replied(pull, index+1, "Preview `shop` "), s.reconciled)
	}
	if got := s.commandsRun(pull); !slices.Equal(got, want) {
		t.Errorf("ran %v, want %v", got, want)
	}
}

// expireLocks saves waiting for a dead process's lease to run out.
func (s fixture) expireLocks() {
	s.t.Helper()
	secrets := s.secrets(s.postern.Module.SystemNamespace())
	for _, lock := range must.Get(secrets.Collect(s.t.Context(), kubeclient.ListOptions{LabelSelector: "postern.dev/record=lock"}))(s.t) {
		must.Succeed(s.t, secrets.Delete(s.t.Context(), lock.Name, kubeclient.DeleteOptions{}))
	}
}
