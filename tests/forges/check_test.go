package forges_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// A check is nil once something holds.
type check func() error

func all(checks ...check) error {
	for _, holds := range checks {
		if err := holds(); err != nil {
			return err
		}
	}
	return nil
}

// until ticks, as a schedule would, until everything holds.
func (s fixture) until(checks ...check) {
	s.t.Helper()
	schedule := time.NewTicker(time.Second)
	defer schedule.Stop()
	sandboxtest.Eventually(s.t, func() error {
		err := all(checks...)
		if err == nil {
			return nil
		}
		select {
		case <-schedule.C:
			return errors.Join(err, s.tick().Err())
		default:
			return err
		}
	})
}

func (s fixture) now(checks ...check) {
	s.t.Helper()
	if err := all(checks...); err != nil {
		s.t.Fatal(err)
	}
}

func (s fixture) id(name string, pull *forgetest.Pull) string {
	return blueprint.Request{Blueprint: name, Repo: s.repo.Name, PR: pull.Number}.ID()
}

func (s fixture) namespace(name string, pull *forgetest.Pull) string {
	id := s.id(name, pull)
	return string(s.postern.Module) + id[strings.LastIndex(id, "-"):]
}

// environment has no status if there is none.
func (s fixture) environment(name string, pull *forgetest.Pull) (e preview.Environment) {
	s.t.Helper()
	if reply := s.api.Call(s.t, http.MethodGet, "/v1/environments/"+s.id(name, pull), nil); reply.Status != http.StatusNotFound {
		reply.Expect(s.t, http.StatusOK).Decode(s.t, &e)
	}
	return e
}

// serves holds if the cluster has the given text, and names the given commit.
func (s fixture) serves(name string, pull *forgetest.Pull, text, commit string) check {
	return func() error {
		configMaps := kubeclient.For[*corev1.ConfigMap](s.postern.Cluster.Client, kubeclient.ConfigMaps).In(s.namespace(name, pull))
		found, err := configMaps.Get(s.t.Context(), "settings")
		if err == nil && (found.Data["text"] != text || found.Data["commit"] != commit) {
			err = fmt.Errorf("%s: want %s at %s, got %v", name, text, commit, found.Data)
		}
		return err
	}
}

// is holds if the environment has one of the statuses, where "" is no environment.
func (s fixture) is(name string, pull *forgetest.Pull, statuses ...preview.Status) check {
	return func() error {
		e := s.environment(name, pull)
		if slices.Contains(statuses, e.Status) {
			return nil
		}
		return fmt.Errorf("%s of #%d: want %q, got %q: %s", name, pull.Number, statuses, e.Status, e.Reason)
	}
}

func (s fixture) never(name string, pull *forgetest.Pull) check { return s.is(name, pull, "") }

func (s fixture) going(name string, pull *forgetest.Pull) check {
	return s.is(name, pull, preview.Deleting, preview.TornDown)
}

// says holds if Postern has exactly one comment, and it has each text.
func says(pull *forgetest.Pull, texts ...string) check {
	return func() error {
		comments := pull.Comments(forgetest.Postern)
		for _, text := range texts {
			if len(comments) != 1 || !strings.Contains(comments[0].Body, text) {
				return fmt.Errorf("#%d: want one comment with %q, got %+v", pull.Number, text, comments)
			}
		}
		return nil
	}
}

func silent(pull *forgetest.Pull) check {
	return func() error {
		if comments := pull.Comments(forgetest.Postern); len(comments) > 0 {
			return fmt.Errorf("#%d: want no comment, got %+v", pull.Number, comments)
		}
		return nil
	}
}

// marked holds if the head commit's last status begins with the state, so that "fail" suits both forges.
func (s fixture) marked(name string, pull *forgetest.Pull, state string) check {
	return func() error {
		history := s.repo.Statuses(pull.Head(), string(s.postern.Module)+"/"+name)
		if len(history) == 0 || !strings.HasPrefix(history[len(history)-1].State, state) {
			return fmt.Errorf("want the status %s, got %+v", state, history)
		}
		return nil
	}
}

// stored gives the JSON of the module's records of one kind.
func (s fixture) stored(kind string) ([][]byte, error) {
	ofKind := kubeclient.ListOptions{LabelSelector: "postern.dev/record=" + kind}
	secrets, err := s.secrets(s.postern.Module.SystemNamespace()).Collect(s.t.Context(), ofKind)
	var records [][]byte
	for _, secret := range secrets {
		records = append(records, secret.Data["record.json"])
	}
	return records, err
}

// reconciled holds once every change so far has been acted on. It is how a test waits for nothing to happen.
func (s fixture) reconciled() error {
	records, err := s.stored("wish")
	for _, encoded := range records {
		var r struct {
			Repo               struct{ Forge string }
			Generation         int `json:"hints"`
			ObservedGeneration int `json:"heeded"`
		}
		if err := json.Unmarshal(encoded, &r); err != nil || r.Repo.Forge == s.forgeName && r.Generation != r.ObservedGeneration {
			return errors.Join(err, fmt.Errorf("a record is not reconciled: %s", encoded))
		}
	}
	return err
}

func (s fixture) noRecords() error {
	records, err := s.stored("wish")
	if len(records) > 0 {
		return fmt.Errorf("records are left: %s", records)
	}
	return err
}

func (s fixture) secrets(namespace string) kubeclient.Collection[*corev1.Secret] {
	return kubeclient.For[*corev1.Secret](s.postern.Cluster.Client, kubeclient.Secrets).In(namespace)
}

func (s fixture) hasSecret(name string, pull *forgetest.Pull, secret string) bool {
	s.t.Helper()
	_, err := s.secrets(s.namespace(name, pull)).Get(s.t.Context(), secret)
	if err != nil && !apierrors.IsNotFound(err) {
		s.t.Fatal(err)
	}
	return err == nil
}
