package forges_test

import (
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/preview/forge/trigger"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// A recording is the deliveries of one pull request's life.
type recording struct {
	kind forge.Kind
	repo string
	read func(t *testing.T, name string) (event string, body []byte)
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	body, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func gitHubPayload(t *testing.T, elements ...string) []byte {
	t.Helper()
	examples := sandboxtest.SharedFile(t, "manifests", "github-webhook-payloads", "payload-examples", "api.github.com")
	return readFile(t, filepath.Join(examples, filepath.Join(elements...)))
}

func recordings() []recording {
	return []recording{
		{forge.GitHub, "codertocat/hello-world", func(t *testing.T, name string) (string, []byte) {
			if name == "merged" {
				name = "closed"
			}
			return "pull_request", gitHubPayload(t, "pull_request", name+".payload.json")
		}},
		{forge.GitLab, "acme/web/shop", func(t *testing.T, name string) (string, []byte) {
			return "Merge Request Hook", readFile(t, filepath.Join("testdata", "gitlab", name+".json"))
		}},
	}
}

// A replay is one pull request going through a recording.
type replay struct {
	fixture
	recording recording
	pull      *forgetest.Pull
	text      string // what the head commit holds
	sent      []forgetest.Delivery
}

// happen changes the forge, and returns the delivery that tells of it.
func (r *replay) happen(name string) forgetest.Delivery {
	switch name {
	case "opened":
		r.text = "first"
		r.pull = r.open(2, settings(r.text), forgetest.PullState{Branch: "changes", Base: "master", Labels: []string{"bug"}})
	case "synchronize":
		r.text = "second"
		r.pull.Push(settings(r.text))
	case "unlabeled":
		r.pull.Change(func(s *forgetest.PullState) { s.Labels = nil })
	case "labeled":
		r.pull.Change(func(s *forgetest.PullState) { s.Labels = []string{"bug"} })
	case "reopened":
		r.pull.Become(forgetest.Open)
	default:
		r.pull.Become(name)
	}
	delivery := r.forge.Sign(r.recording.read(r.t, name))
	r.sent = append(r.sent, delivery)
	return delivery
}

func (r *replay) expectAfter(name string) {
	r.t.Helper()
	blueprintName := r.forgeName
	if slices.Contains([]string{"unlabeled", "closed", "reopened", "merged"}, name) {
		r.until(r.reconciled, says(r.pull, "was removed"), r.going(blueprintName, r.pull))
		return
	}
	r.until(r.reconciled, says(r.pull, "is ready", r.pull.Head()[:7]),
		r.marked(blueprintName, r.pull, "success"), r.serves(blueprintName, r.pull, r.text, r.pull.Head()),
		r.is(blueprintName, r.pull, preview.Ready))
}

func orders() map[string]func(*replay) {
	life := []string{"opened", "synchronize", "unlabeled", "closed", "reopened", "labeled", "merged"}
	return map[string]func(*replay){
		"in-order": func(r *replay) {
			for _, name := range life {
				r.deliver(r.happen(name))
				r.expectAfter(name)
			}
		},
		"duplicated": func(r *replay) {
			for _, name := range life {
				delivery := r.happen(name)
				r.deliver(delivery, delivery)
				r.expectAfter(name)
				writes := r.forge.Writes()
				r.deliver(delivery, r.sent[0])
				r.expectAfter(name)
				if r.forge.Writes() != writes {
					r.t.Errorf("after %s, a redelivery made %d more writes to the forge", name, r.forge.Writes()-writes)
				}
			}
		},
		"shuffled": func(r *replay) {
			random := rand.New(rand.NewPCG(7, 2))
			for _, name := range life {
				r.happen(name)
				if name != "labeled" && name != "merged" {
					continue
				}
				for _, i := range random.Perm(len(r.sent)) {
					r.deliver(r.sent[i])
				}
				r.expectAfter(name)
			}
		},
	}
}

func TestRecordedDeliveries(t *testing.T) {
	t.Parallel()
	for _, recorded := range recordings() {
		for name, start := range map[string]starter{"echo": echo, "lambda": lambda} {
			t.Run(string(recorded.kind)+"/"+name, func(t *testing.T) {
				t.Parallel()
				replayInEachOrder(t, recorded, start)
			})
		}
	}
}

// replayInEachOrder gives each order a forge and a blueprint of its name, all behind one Postern.
func replayInEachOrder(t *testing.T, recorded recording, start starter) {
	recorded.read(t, "opened") // skips before anything is started
	fixtures, forges, blueprints := map[string]fixture{}, map[string]forge.Config{}, blueprintSet{}
	for name := range orders() {
		f := forgetest.New(t, recorded.kind)
		fixtures[name], forges[name] = fixture{forge: f, forgeName: name, repo: f.Repo(recorded.repo)}, f.Config
		blueprints[name] = blueprint.Blueprint{Forge: name, Repo: recorded.repo, PullRequests: trigger.Rules{Labels: []string{"bug"}}}
	}
	postern := configure(t, forges, blueprints, notSweeping)
	api := start(t, postern)
	fixture{t: t, api: api}.tick() // uses up the first sweep
	for name, play := range orders() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &replay{fixture: fixtures[name], recording: recorded}
			r.t, r.postern, r.api = t, postern, api
			if recorded.kind == forge.GitHub {
				r.expectReply(r.forge.Sign("ping", gitHubPayload(t, "ping", "payload.json")), http.StatusOK, "ignored")
			}
			play(r)
		})
	}
}
