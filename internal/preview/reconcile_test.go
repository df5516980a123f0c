package preview_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/kubeclient"
)

// version has one object of its own, and one of a kind that only it has.
func version(n int) preview.Request {
	own := fmt.Sprint("only-", n)
	extra := []string{secret(own, "x"), `{apiVersion: v1, kind: ServiceAccount, metadata: {name: ` + own + `}}`}[n%2]
	return push(1, fmt.Sprint("v", n), configMap("common", fmt.Sprint(n)), configMap(own, "x"), extra)
}

func (f *fixture) expectVersion(id string, n int) {
	f.t.Helper()
	e := f.expect(f.status(id), preview.Ready)
	var names []string
	for _, kind := range []string{configMaps, secrets, "v1/ServiceAccount"} {
		labelled := kubeclient.ListOptions{LabelSelector: preview.Label}
		for _, object := range must.Get(f.objects(e.Namespace, kind).Collect(f.t.Context(), labelled))(f.t) {
			names = append(names, object.GetName())
		}
	}
	if want := fmt.Sprintf("common only-%d only-%[1]d", n); strings.Join(names, " ") != want || e.Vars["sha"] != fmt.Sprint("v", n) {
		f.t.Fatalf("at %s the namespace has %v, want %s", e.Vars["sha"], names, want)
	}
	f.expectField(e.Namespace, configMaps, "common", "data.value", fmt.Sprint(n))
}

// interrupt runs call in a process that stops at its nth write. meanwhile runs
// while that write is on its way; the write then lands, and nothing after it does.
// interrupt reports whether the call got that far.
func (f *fixture) interrupt(nth int, meanwhile func(), call func(context.Context, *fixture)) (reached bool) {
	process := f.as(f.cluster)
	ctx, kill := context.WithCancel(f.t.Context())
	defer kill()
	var writes atomic.Int32
	var oneAtATime sync.Mutex
	stopped, woken, ended := make(chan struct{}), make(chan struct{}), make(chan struct{})
	process.tap.SetHook(func(call apiproxy.Call, deliver func() int) bool {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		if ctx.Err() != nil {
			return false
		}
		if call.Writes() && int(writes.Add(1)) == nth {
			close(stopped)
			<-woken
			defer kill()
		}
		return deliver() != 0
	})
	go func() {
		defer close(ended)
		call(ctx, process)
	}()
	select {
	case <-ended:
		return false
	case <-stopped:
	}
	defer func() {
		close(woken)
		<-ended
	}()
	meanwhile()
	return true
}

func TestAPushKilledAtAnyWriteConverges(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	id, current := f.provision(version(0)).ID, 0
	for nth := 1; ; nth++ {
		next := 2*nth + current%2 + 1
		if !f.interrupt(nth, func() {}, func(ctx context.Context, process *fixture) { _, _ = process.Provision(ctx, version(next)) }) {
			break
		}
		if nth > 1 { // the first write is the plan, and the second the record that makes it the desired state
			current = next
		}
		f.tick()
		f.expectVersion(id, current)
	}
	f.advanceClock(time.Hour)
	f.tick()
	if current < 10 || len(f.stored("plan.")) != 1 {
		t.Errorf("the last version is %d, and the plans are %v", current, f.stored("plan."))
	}
}

func TestAPushFrozenAtAnyWriteCannotUndoANewerOne(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	id, rounds := f.provision(version(0)).ID, 0
	for nth := 1; ; nth++ {
		newer := func() { f.provision(version(2 * nth)) }
		if !f.interrupt(nth, newer, func(ctx context.Context, process *fixture) { _, _ = process.Provision(ctx, version(2*nth-1)) }) {
			break
		}
		f.tick()
		f.expectVersion(id, 2*nth)
		rounds++
	}
	if rounds < 8 {
		t.Errorf("a push had only %d writes", rounds)
	}
}

func TestADeployFrozenAtAnyWriteCannotReviveATeardown(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	f.provision(push(99, "a", configMap("settings", "1"))) // so that the system namespace takes no write
	var ids []string
	for nth := 3; ; nth++ { // from the first write after the record
		request := version(1)
		request.PR = nth
		id := blueprint.Request{Repo: request.Repo, PR: nth}.ID()
		if !f.interrupt(nth, func() { f.teardown(id) }, func(ctx context.Context, process *fixture) { _, _ = process.Provision(ctx, request) }) {
			break
		}
		ids = append(ids, id)
	}
	f.tick()
	for _, id := range ids {
		if e := f.status(id); e.Status != preview.TornDown {
			f.expectField("", namespaces, e.Namespace, "status.phase", "Terminating")
		}
	}
	if len(ids) < 4 {
		t.Errorf("a deploy had only %d writes", len(ids))
	}
}

func TestATeardownFrozenAtAnyWriteKeepsTheReopenedEnvironment(t *testing.T) {
	for name, nth := range map[string]int{"an object": 3, "the namespace": 4} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, blueprint.Blueprint{})
			id := f.provision(push(1, "a", configMap("common", "old"))).ID
			reopen := func() {
				f.provision(version(1))
				f.await(id, preview.Ready)
			}
			if !f.interrupt(nth, reopen, func(ctx context.Context, process *fixture) { _, _ = process.Teardown(ctx, id) }) {
				t.Fatal("the teardown never got there")
			}
			f.expectVersion(id, 1)
		})
	}
}

func TestATeardownDuringPlanningWins(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	id, late := f.provision(version(0)).ID, f.as(f.cluster)
	closeIt := sync.OnceFunc(func() { _, _ = f.Teardown(t.Context(), id) })
	late.tap.SetHook(func(call apiproxy.Call, deliver func() int) bool {
		if call.Writes() {
			closeIt()
		}
		return deliver() != 0
	})
	late.refuses(version(1), fault.Conflict, "torn down while")
	if e := f.status(id); e.Status != preview.Deleting && e.Status != preview.TornDown {
		t.Errorf("it is %s", e.Status)
	}
}

func TestAProvisionOutOfTimeAnswersAndTheNextGoesOn(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	id, slow := f.provision(version(0)).ID, f.as(f.cluster)
	ctx, cancel := context.WithTimeout(t.Context(), 12*time.Second)
	defer cancel()
	slow.tap.SetHook(func(call apiproxy.Call, deliver func() int) bool {
		if call.Method == http.MethodPatch && strings.HasSuffix(call.Path, "/common") {
			<-ctx.Done()
			return false
		}
		return deliver() != 0
	})
	f.expect(must.Get(slow.Provision(ctx, version(1)))(t), preview.Provisioning, "ConfigMap/common")
	cancel()
	f.tap.Take()
	e := f.provision(version(1))
	if writes := strings.Join(inNamespace(f.tap.TakeWrites(), e.Namespace), " "); strings.Count(writes, "PATCH") != 1 {
		t.Errorf("going on wrote %s", writes)
	}
	f.expectVersion(id, 1)
}

func TestALostPlanIsNamedAndProvisioningAgainRestoresIt(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e := f.provision(version(0))
	f.remove(f.module.SystemNamespace(), secrets, f.stored("plan.")[0])
	f.remove(e.Namespace, configMaps, "common")
	f.tick()
	f.expect(f.status(e.ID), preview.Failed, "provision it again")
	f.provision(version(0))
	f.remove(e.Namespace, configMaps, "common")
	f.tick()
	f.expectVersion(e.ID, 0)
}
