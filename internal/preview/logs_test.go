package preview_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/logs"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// printing stands in for the kubelet: every container has printed these lines.
func (f *fixture) printing(lines ...string) {
	f.tap.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/log") {
			apiserver.ServeHTTP(w, r)
			return
		}
		for index, line := range lines {
			fmt.Fprintf(w, "2026-03-02T09:00:00.%03dZ %s\n", index, line)
		}
	})
}

func (f *fixture) logs(id string, query logs.Query) logs.Logs {
	f.t.Helper()
	return must.Get(f.Logs(f.t.Context(), id, query))(f.t)
}

func textsOf(found logs.Logs) (texts []string) {
	for _, container := range found.Containers {
		for _, line := range container.Lines {
			texts = append(texts, line.Text)
		}
	}
	return texts
}

func TestLogsShowWhatIsFailingWithSecretsMasked(t *testing.T) {
	const password, key = `p@ss "word"/1`, "first-half\nsecond-half\n"
	f := newFixture(t, blueprint.Blueprint{})
	e := f.provision(push(1, "a",
		secret("login", password), secret("key", key), deployment("web", "nginx", ""), deployment("web-api", node.Crash.Image(), "")))
	printed := []string{
		"is " + password, "is " + url.QueryEscape(password), "is " + base64.StdEncoding.EncodeToString([]byte(password)),
		`is p@ss \"word\"/1`, "is second-half",
	}
	f.printing(printed...)

	var found logs.Logs
	sandboxtest.Eventually(t, func() error {
		found = f.logs(e.ID, logs.Query{})
		if len(found.Containers) != 1 || !found.Containers[0].Previous || !strings.HasPrefix(found.Containers[0].Pod, "web-api-") {
			return fmt.Errorf("want only the run of web-api that crashed, got %+v", found)
		}
		return nil
	})
	if got := textsOf(found); len(got) != len(printed) || strings.Count(strings.Join(got, "\n")+"\n", got[0]+"\n") != len(printed) {
		t.Errorf("want every line masked alike, got %q", got)
	}

	f.printing(append(printed, "more")...)
	if got := textsOf(f.logs(e.ID, logs.Query{Object: "web-api", Cursor: found.Cursor})); len(got) != 1 || got[0] != "more" {
		t.Errorf("after the cursor came %q", got)
	}
	sandboxtest.Eventually(t, func() error {
		if got := f.logs(e.ID, logs.Query{Object: "deploy/web"}).Containers; len(got) != 1 || got[0].State != "running" {
			return fmt.Errorf("want web's container alone, got %+v", got)
		}
		return nil
	})

	for query, want := range map[logs.Query]string{
		{Object: "deployment/wbe"}: "no object", {Container: "mian"}: "there are: main", {Tail: 5000}: "from 1 to 2000", {Cursor: "?"}: "cursor",
	} {
		if _, err := f.Logs(t.Context(), e.ID, query); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q", query, err, want)
		}
	}
	f.teardown(e.ID)
	_, err := f.Logs(t.Context(), e.ID, logs.Query{})
	expectFault(t, err, fault.Conflict, "torn down")
}

func TestTheNewestCrashIsShownIfTheKubeletHasRemovedTheOneBefore(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e := f.provision(push(1, "a", deployment("web", node.Crash.Image(), "")))
	var removed atomic.Bool
	f.tap.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		switch {
		case !strings.HasSuffix(r.URL.Path, "/log"):
			apiserver.ServeHTTP(w, r)
		case r.URL.Query().Get("previous") == "true":
			removed.Store(true)
			fmt.Fprint(w, "unable to retrieve container logs for containerd://07051e9b")
		default:
			fmt.Fprintln(w, "2026-03-02T09:00:00Z the newest crash")
		}
	})
	sandboxtest.Eventually(t, func() error {
		removed.Store(false)
		if got := textsOf(f.logs(e.ID, logs.Query{})); !removed.Load() || len(got) != 1 || got[0] != "the newest crash" {
			return fmt.Errorf("got %q", got)
		}
		return nil
	})
}

func TestAFailedHooksLogIsMaskedAfterItsSecretHasBeenDeleted(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	login := helmHook(secret("login", "hunter2"), "pre-install", "-1", "hook-succeeded")
	e := f.provision(push(1, "a", configMap("a", "a"), login, helmHook(job("migrate", node.Crash.Image()), "pre-install")))
	sandboxtest.Eventually(t, func() error {
		f.await(e.ID, preview.Failed, "Job/migrate")
		if f.get(e.Namespace, secrets, "login") != nil {
			return errors.New("the hook's Secret is still there")
		}
		return nil
	})
	f.printing("cannot log in with hunter2")
	if got := textsOf(f.logs(e.ID, logs.Query{})); len(got) != 1 || got[0] != "cannot log in with [masked]" {
		t.Errorf("got %q", got)
	}
}

func TestNoLineIsShownIfTheSecretsCannotBeRead(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e := f.provision(push(1, "a", deployment("web", "nginx", "")))
	f.tap.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		if strings.HasSuffix(r.URL.Path, e.Namespace+"/secrets") {
			http.Error(w, "forbidden", http.StatusForbidden)
			return
		}
		apiserver.ServeHTTP(w, r)
	})
	if _, err := f.Logs(t.Context(), e.ID, logs.Query{}); err == nil || !strings.Contains(err.Error(), "list the secrets") {
		t.Errorf("got %v", err)
	}
}
