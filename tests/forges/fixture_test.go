// Package forges_test drives the built binary with a stand-in forge and the real apiserver.
package forges_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"postern.dev/postern/functions/tick"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/tests/harness"
)

const shop = "acme/shop"

// settings is the smallest application. It shows which commit's files were read, and which commit was named.
func settings(text string) forgetest.Files {
	return forgetest.Files{"deploy/settings.yaml": fmt.Sprintf(`
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  text: %q
  commit: {{ postern.sha }}
`, text)}
}

// web adds a workload and an Ingress to settings.
func web(text, container string) forgetest.Files {
	files := settings(text)
	files["deploy/web.yaml"] = fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: app, %s}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  rules: [{host: "pr-{{ postern.pr }}.preview.example.com"}]
`, container)
	return files
}

const goodContainer = "image: example.com/web:1"

// A starter runs Postern as a server or as a Lambda function. Neither ticks by itself.
type starter func(*testing.T, harness.Postern) harness.Endpoint

func echo(t *testing.T, p harness.Postern) harness.Endpoint {
	return p.Serve(t, "--tick-interval=0").Endpoint
}

func lambda(t *testing.T, p harness.Postern) harness.Endpoint { return p.Lambda(t).Endpoint }

type blueprintSet = map[string]blueprint.Blueprint

func configure(t *testing.T, forges map[string]forge.Config, blueprints blueprintSet, sweepInterval string) harness.Postern {
	t.Helper()
	p := harness.OnCluster(t)
	for name, b := range blueprints {
		// Tests share a cluster and reuse repos, so the module's name keeps their namespaces apart.
		b.Path, b.Namespace = "deploy", string(p.Module)
		blueprints[name] = b
	}
	text, err := json.Marshal(map[string]any{"version": 1, "forges": forges, "blueprints": blueprints, "sweepInterval": sweepInterval})
	if err != nil {
		t.Fatal(err)
	}
	return p.With("POSTERN_CONFIG", p.WriteFile(t, "postern.yaml", string(text)))
}

// A fixture is one repo, and a Postern that watches it.
type fixture struct {
	t         *testing.T
	postern   harness.Postern
	api       harness.Endpoint
	forge     *forgetest.Forge
	forgeName string
	repo      *forgetest.Repo
}

// Whether ticks sweep. Without, only deliveries can have caused what a test sees.
const (
	sweeping    = "0s"
	notSweeping = "24h"
)

// newFixture fills in each blueprint's forge and repo. With no starter, there is only the CLI.
func newFixture(t *testing.T, f *forgetest.Forge, start starter, sweepInterval string, blueprints blueprintSet) fixture {
	t.Helper()
	s := fixture{t: t, forge: f, forgeName: "hub", repo: f.Repo(shop)}
	for name, b := range blueprints {
		b.Forge, b.Repo = s.forgeName, shop
		blueprints[name] = b
	}
	s.postern = configure(t, map[string]forge.Config{s.forgeName: f.Config}, blueprints, sweepInterval)
	if start != nil {
		s.api = start(t, s.postern)
		s.tick() // uses up the first sweep
	}
	return s
}

func (s fixture) open(number int, files forgetest.Files, state forgetest.PullState) *forgetest.Pull {
	state.Commit = s.repo.Commit(files)
	return s.repo.Open(number, state)
}

func (s fixture) post(delivery forgetest.Delivery) (harness.Reply, error) {
	sender := s.api
	sender.Token, sender.Header = "", delivery.Header
	return sender.Try(s.t, http.MethodPost, "/v1/events/"+s.forgeName, delivery.Body)
}

func (s fixture) expectReply(delivery forgetest.Delivery, status int, texts ...string) {
	s.t.Helper()
	reply, err := s.post(delivery)
	if err != nil {
		s.t.Fatal(err)
	}
	reply.Expect(s.t, status, texts...)
}

func (s fixture) deliver(deliveries ...forgetest.Delivery) {
	s.t.Helper()
	for _, delivery := range deliveries {
		s.expectReply(delivery, http.StatusAccepted)
	}
}

func (s fixture) provision(body string) harness.Reply {
	s.t.Helper()
	return s.api.Call(s.t, http.MethodPost, "/v1/environments", body)
}

func (s fixture) tick() (report tick.Report) {
	s.t.Helper()
	s.api.Call(s.t, http.MethodPost, tick.Path, nil).Expect(s.t, http.StatusOK).Decode(s.t, &report)
	return report
}

func onEachForge(t *testing.T, test func(*testing.T, *forgetest.Forge)) {
	t.Parallel()
	forgetest.EachKind(t, test)
}

func onGitHub(t *testing.T) *forgetest.Forge {
	t.Parallel()
	return forgetest.New(t, forge.GitHub)
}
