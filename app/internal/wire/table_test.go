package wire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/capability"
	"postern.dev/postern/functions"
	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/functions/tick"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
)

// everything turns on each optional row of the table but Redis and the certificate.
const everything = `
kubeconfig: kubeconfig
upkeep: {rules: report}
runners: {default: {namespace: runs, image: runner}}
forges: {github: {kind: github, apiURL: "SERVER", token: {file: token}}}
`

// A fixture is a runtime with one scheduled capability. Its apiserver and its forge refuse, and count, every request.
type fixture struct {
	runtime  *Runtime
	requests atomic.Int32
}

func newFixture(t *testing.T, mode Mode, settings string) *fixture {
	t.Helper()
	f := &fixture{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		f.requests.Add(1)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(server.Close)

	dir := t.TempDir()
	t.Setenv("KUBECONFIG", filepath.Join(dir, "absent")) // so settings that name no kubeconfig have no cluster
	for name, content := range map[string]string{
		"postern.yaml": settings,
		"token":        "token",
		"kubeconfig":   "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: 'SERVER'}}]",
	} {
		must.Succeed(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(content, "SERVER", server.URL)), 0o600))
	}
	loaded := must.Get(config.Load(config.Sources{File: filepath.Join(dir, "postern.yaml"), Getenv: func(string) string { return "" }}))(t)

	reports := capability.New("reports")
	reports.Every("hourly", time.Hour).Run(func(context.Context, *capability.Tick) error { return nil })
	f.runtime = NewRuntime(loaded, Module{Capabilities: []*capability.Capability{reports}}, mode, "test", slog.New(slog.DiscardHandler))
	t.Cleanup(func() { must.Succeed(t, f.runtime.Process.Close()) })
	return f
}

func names[T any](items []T, name func(T) string) string {
	var all []string
	for _, item := range items {
		all = append(all, name(item))
	}
	return strings.Join(all, ", ")
}

func rowNames[T any](mode Mode, rows []row[T]) string {
	return names(rowsOf(mode, rows), func(r row[T]) string { return r.name })
}

func answer[T any](t *testing.T, service *Service, method, path string) (value T) {
	t.Helper()
	response := must.Get(service.functions.Call(t.Context(), method, path, functions.Request{}))(t)
	must.Succeed(t, json.Unmarshal(response.Body, &value))
	return value
}

func TestWhatEachModeServes(t *testing.T) {
	type served struct{ Functions, Workers, Tasks, Checks string }
	const allChecks = "connections, policies, capabilities, environments, runs, forges"

	for name, c := range map[string]struct {
		mode     Mode
		settings string
		want     served
	}{
		"a server runs the capabilities in workers": {Server, everything, served{
			Functions: "mutate, validate, monitor, provision, status, teardown, runs, events, console, tick, doctor",
			Workers:   "memory limit, garbage collector, policies, inventory, capabilities, watches, pull-requests, webhook rules",
			Tasks:     "environments, runs, pull-requests",
			Checks:    allChecks,
		}},
		"Lambda runs them in a tick, and has no monitor": {Lambda, everything, served{
			Functions: "mutate, validate, provision, status, teardown, runs, events, console, tick, doctor",
			Workers:   "memory limit, garbage collector, policies, capabilities, webhook rules, metrics",
			Tasks:     "reconcile, schedules, store, environments, runs, pull-requests",
			Checks:    allChecks,
		}},
		"a command has no workers": {Command, everything, served{
			Functions: "mutate, validate, provision, status, teardown, runs, events, console, tick, doctor",
			Tasks:     "reconcile, schedules, store, environments, runs, pull-requests",
			Checks:    allChecks,
		}},
		"an admission server leads no watches and has no tasks": {Server, everything + "functions: [validate]", served{
			Functions: "validate",
			Workers:   "memory limit, garbage collector, policies, inventory, capabilities, webhook rules",
			Checks:    "connections, policies, capabilities",
		}},
		"a provisioner keeps its policies fresh": {Server, everything + "functions: [provision, tick, monitor]", served{
			Functions: "provision, tick",
			Workers:   "memory limit, policies",
			Tasks:     "environments",
			Checks:    "connections, policies, environments",
		}},
		"a watcher has no routes": {Server, everything + "functions: [watch]", served{
			Workers: "memory limit, capabilities, watches",
			Checks:  "connections, capabilities",
		}},
		"a server with no cluster has no inventory or environments to keep": {Server, "functions: [validate, teardown]", served{
			Functions: "validate, teardown",
			Workers:   "memory limit, garbage collector, policies, capabilities",
			Checks:    "connections, policies, capabilities, environments",
		}},
		"a command with no cluster still tries, and so says that there is none": {Command, "functions: [teardown]", served{
			Functions: "teardown",
			Tasks:     "environments",
			Checks:    "connections, environments",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.mode, c.settings)
			r, ctx := f.runtime, t.Context()
			service := must.Get(r.Service(ctx))(t)
			table := r.table(must.Get(r.Connections.home(ctx))(t), must.Get(r.Operators.declared(ctx))(t))

			got := served{
				Functions: names(service.functions, func(function functions.Function) string { return function.Name }),
				Workers:   rowNames(c.mode, table.workers),
				Tasks:     rowNames(c.mode, table.tasks),
				Checks:    rowNames(c.mode, table.checks),
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
			if count := f.requests.Load(); count > 0 {
				t.Errorf("building the service made %d requests", count)
			}
		})
	}
}

func TestEachFunctionCanBeBuiltAloneByItsName(t *testing.T) {
	for name, want := range map[string]string{
		"mutate": "POST /v1/mutate", "validate": "POST /v1/validate", "monitor": "GET /v1/decisions",
		"provision": "POST /v1/environments", "status": "GET /v1/environments/{id}", "teardown": "DELETE /v1/environments/{id}",
		"runs": "POST /v1/runs/{run}/jobs", "events": "POST /v1/events/{forge}", "tick": "POST /v1/tick", "doctor": "GET /v1/doctor",
	} {
		r := newFixture(t, Server, everything).runtime
		built := must.Get(r.Service(t.Context(), name))(t).functions
		if len(built) != 1 || built[0].Name != name {
			t.Fatalf("asked for %s, and got %v", name, built)
		}
		routes := names(built[0].Routes, func(route functions.Route) string { return fmt.Sprintf("<%s %s>", route.Method, route.Path) })
		if !strings.Contains(routes, "<"+want+">") {
			t.Errorf("%s has %s, and not %s", name, routes, want)
		}
	}
}

func TestTickAndDoctorRunTheirRows(t *testing.T) {
	r := newFixture(t, Command, everything+"functions: [runs, events]").runtime
	service := must.Get(r.Service(t.Context(), "tick", "doctor"))(t)

	tasks := answer[tick.Report](t, service, http.MethodPost, tick.Path).Tasks
	if got, want := names(tasks, func(task tick.TaskReport) string { return task.Name }), "environments, runs, pull-requests"; got != want {
		t.Errorf("the tick ran %s, want %s", got, want)
	}

	checks := answer[doctor.Report](t, service, http.MethodGet, doctor.Path).Checks
	want := "apiserver, policies, may use namespaces, may use secrets in postern-system, environments' objects, default blueprint, " +
		"may use pods in runs, may use pods/proxy in runs, runner default, webhook secret of forge github"
	if got := names(checks, func(check doctor.Result) string { return check.Name }); got != want {
		t.Errorf("the doctor checked %s, want %s", got, want)
	}
}

func TestOnlyAGatewayThatJudgesLoadsPoliciesAtItsStart(t *testing.T) {
	const broken = everything + "policies: [/no/such/policies]\n"
	for _, name := range []string{"provision", "status", "teardown", "runs", "tick", "doctor"} {
		if _, err := newFixture(t, Command, broken).runtime.Caller(t.Context(), name); err != nil {
			t.Errorf("the command %s: %v", name, err)
		}
	}
	for function, judges := range map[string]bool{"validate": true, "provision": true, "events": true, "status": false, "runs": false} {
		_, err := newFixture(t, Server, broken+"functions: ["+function+"]").runtime.Service(t.Context())
		if (err != nil) != judges {
			t.Errorf("a server of %s started with the error %v", function, err)
		}
	}
}

func TestOfflineWorkDoesNotReadTheKubeconfig(t *testing.T) {
	r := newFixture(t, Command, "kubeconfig: absent").runtime
	if _, err := r.Admission.OfflineEvaluator(t.Context()); err != nil {
		t.Errorf("offline: %v", err)
	}
	if _, err := r.Admission.Evaluator(t.Context()); fault.KindOf(err) != fault.Invalid {
		t.Errorf("online, the missing kubeconfig gave %v", err)
	}
}

func TestLambdaRefusesRoutesThatNoSecretGuards(t *testing.T) {
	for function, variable := range map[string]string{"validate": "POSTERN_WEBHOOK_SECRET", "status": "POSTERN_API_TOKEN"} {
		service := must.Get(newFixture(t, Lambda, "functions: ["+function+"]").runtime.Service(t.Context()))(t)
		if _, err := service.Invoker(t.Context()); err == nil || !strings.Contains(err.Error(), variable) {
			t.Errorf("%s: got %v, want a demand for %s", function, err, variable)
		}
	}
}

func TestOnceKeepsAPartButNotAFailure(t *testing.T) {
	builds := 0
	part := once(func(context.Context) (int, error) {
		builds++
		if builds == 1 {
			return 0, errors.New("not yet")
		}
		return builds, nil
	})

	if _, err := part(t.Context()); err == nil {
		t.Fatal("the failure was lost")
	}
	if second, third := must.Get(part(t.Context()))(t), must.Get(part(t.Context()))(t); second != 2 || third != 2 {
		t.Errorf("got the parts %d and %d, want 2 both times", second, third)
	}
}
