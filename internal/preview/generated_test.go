package preview_test

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
)

const generatedPassword = "{{ postern.secret.db }}"

func TestASecretVariableIsMadeOnceForAnEnvironment(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	manifests := []string{secret("db", generatedPassword), secret("other", "{{ postern.secret.other }}")}
	e := f.provision(push(1, "a", manifests...))
	first := f.secretValue(e.Namespace, "db", "password")
	neighbour := f.provision(push(2, "a", manifests...))
	if first == f.secretValue(e.Namespace, "other", "password") || first == f.secretValue(neighbour.Namespace, "db", "password") {
		t.Error("two names, or two environments, have one value")
	}
	if again := f.provision(push(1, "a", manifests...)); !again.PushedAt.Equal(e.PushedAt) {
		t.Error("repeating the request was a push")
	}

	f.provision(push(1, "b", configMap("without", "1")))
	f.provision(push(1, "c", configMap("url", "db://shop:"+generatedPassword+"@db")))
	f.expectField(e.Namespace, configMaps, "url", "data.value", "db://shop:"+first+"@db")
}

func TestASecretVariableIsInNoReply(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e := f.provision(push(1, "a", secret("db", generatedPassword)))
	value := f.secretValue(e.Namespace, "db", "password")

	dryRun := push(1, "b", configMap("url", generatedPassword))
	dryRun.DryRun = true
	badLabel := `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {a: "!` + generatedPassword + `"}}}`
	_, refusal := f.Provision(t.Context(), push(1, "b", `{apiVersion: "a/b/`+generatedPassword+`", kind: A}`))
	for _, reply := range []any{f.provision(dryRun), f.provision(push(1, "b", badLabel)), f.status(e.ID), refusal.Error()} {
		if text := string(must.Get(json.Marshal(reply))(t)); strings.Contains(text, value) || !strings.Contains(text, "[masked]") {
			t.Errorf("the value is not masked in %s", text)
		}
	}
}

func TestTwoFirstPushesAtOnceAgreeOnASecret(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	var replies [4]preview.Environment
	var failures [4]error
	var calls sync.WaitGroup
	for i := range replies {
		calls.Go(func() {
			replies[i], failures[i] = f.Provision(t.Context(), push(1, "a", secret("db", generatedPassword)))
		})
	}
	calls.Wait()
	for i, reply := range replies {
		must.Succeed(t, failures[i])
		if !reply.PushedAt.Equal(replies[0].PushedAt) {
			t.Errorf("call %d pushed a value of its own", i)
		}
	}
}
