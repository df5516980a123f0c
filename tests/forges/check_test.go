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
func (s scene) until(checks ...check) {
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

func (s scene) now(checks ...check) {
	s.t.Helper()
	if err := all(checks...); err != nil {
		s.t.Fatal(err)
	}
}

func (s scene) id(name string, pull *forgetest.Pull) string {
	return blueprint.Request{Blueprint: name, Repo: s.repo.Name, PR: pull.Number}.ID()
}

func (s scene) namespace(name string, pull *forgetest.Pull) string {
	id := s.id(name, pull)
	return string(s.postern.Module) + id[strings.LastIndex(id, "-"):]
}

// environment has no status if there is none.
func (s scene) environment(name string, pull *forgetest.Pull) (e preview.Environment) {
	s.t.Helper()
	if reply := s.api.Call(s.t, http.MethodGet, "/v1/environments/"+s.id(name, pull), nil); reply.Status != http.StatusNotFound {
		reply.Expect(s.t, http.StatusOK).Decode(s.t, &e)
	}
	return e
}

// serves holds if the cluster has the given text, and names the given commit.
func (s scene) serves(name string, pull *forgetest.Pull, text, commit string) check {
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
func (s scene) is(name string, pull *forgetest.Pull, statuses ...preview.Status) check {
	return func() error {
		e := s.environment(name, pull)
		if slices.Contains(statuses, e.Status) {
			return nil
		}
		return fmt.Errorf("%s of #%d: want %q, got %q: %s", name, pull.Number, statuses, e.Status, e.Reason)
	}
}

func (s scene) never(name string, pull *forgetest.Pull) check { return s.is(name, pull, "") }

func (s scene) going(name string, pull *forgetest.Pull) check {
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
func (s scene) marked(name string, pull *forgetest.Pull, state string) check {
	return func() error {
		history := s.repo.Statuses(pull.Head(), string(s.postern.Module)+"/"+name)
		if len(history) == 0 || !strings.HasPrefix(history[len(history)-1].State, state) {
			return fmt.Errorf("want the status %s, got %+v", state, history)
		}
		return nil
	}
}

// stored gives the JSON of the module's records of one kind.
func (s scene) stored(kind string) ([][]byte, error) {
	secrets, err := s.secrets(s.postern.Module.SystemNamespace()).Collect(s.t.Context(), kubeclient.ListOptions{LabelSelector: "postern.dev/record=" + kind})
	var records [][]byte
	for _, secret := range secrets {
		records = append(records, secret.Data["record.json"])
	}
	return records, err
}

// heeded holds once every hint so far has been acted on. It is how a test waits for nothing to happen.
func (s scene) heeded() error {
	wishes, err := s.stored("wish")
	for _, record := range wishes {
		var wish struct {
			Repo          struct{ Forge string }
			Hints, Heeded int
		}
		if err := json.Unmarshal(record, &wish); err != nil || wish.Repo.Forge == s.forgeName && wish.Hints != wish.Heeded {
			return errors.Join(err, fmt.Errorf("a wish is unheeded: %s", record))
		}
	}
	return err
}

func (s scene) noWishes() error {
	wishes, err := s.stored("wish")
	if len(wishes) > 0 {
		return fmt.Errorf("wishes are left: %s", wishes)
	}
	return err
}

func (s scene) secrets(namespace string) kubeclient.Collection[*corev1.Secret] {
	return kubeclient.For[*corev1.Secret](s.postern.Cluster.Client, kubeclient.Secrets).In(namespace)
}

func (s scene) hasSecret(name string, pull *forgetest.Pull, secret string) bool {
	s.t.Helper()
	_, err := s.secrets(s.namespace(name, pull)).Get(s.t.Context(), secret)
	if err != nil && !apierrors.IsNotFound(err) {
		s.t.Fatal(err)
	}
	return err == nil
}
