package environments_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

var seeds = flag.Uint64("seeds", 2, "how many seeds to run the interleaving test with")

const (
	pullRequests = 3
	steps        = 40
	gone         = "gone"
)

// Two gateways take turns at random. A call runs to its end, or its gateway is
// killed at some write, or is frozen there and woken some steps later.
func TestInterleavedCallsEndInTheLastDesiredStateWithNothingLeaked(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := &world{t: t, p: harness.OnCluster(t), random: rand.New(rand.NewPCG(seed, 4)), desired: map[string]string{}}
			replicas := []*replica{w.start(), w.start()}
			for step := range steps {
				w.step(replicas, step)
			}
			for _, r := range replicas {
				r.wake()
				r.tap.Inject(nil)
			}
			sandboxtest.Eventually(t, func() error {
				replicas[0].Call(t, http.MethodPost, "/v1/tick", nil).Expect(t, http.StatusOK)
				return w.checkConverged(replicas[1])
			})
			w.expectNoUnusedPlans()
		})
	}
}

// A world knows each environment's desired state: that of the call whose change to the record landed last.
type world struct {
	t       *testing.T
	p       harness.Postern
	random  *rand.Rand
	mu      sync.Mutex
	desired map[string]string
}

type replica struct {
	*harness.Gateway
	tap *apiproxy.Proxy
	// wake lets a frozen call go on, and waits for its end.
	wake func()
	// asleepUntil is the step at which a frozen replica wakes.
	asleepUntil int
}

func (w *world) start() *replica {
	relay := apiproxy.New(w.t, w.p.Cluster.Client)
	gateway := w.p.On(relay.Cluster, w.p.Module).Serve(w.t, "--tick-interval", "0", "--request-timeout", "5m")
	r := &replica{Gateway: gateway, tap: relay, wake: func() {}}
	w.t.Cleanup(func() { r.wake() })
	return r
}

// An apiCall is one call of a gateway. Only a provision and a teardown set a desired state: a commit, or gone.
type apiCall struct {
	method, path, id, desired string
	body                      any
}

func (w *world) randomCall(step int) apiCall {
	pr := 1 + w.random.IntN(pullRequests)
	id := blueprint.Request{Repo: repoOf(w.p), PR: pr}.ID()
	switch roll := w.random.IntN(10); {
	case roll < 7:
		sha := fmt.Sprint("v", step)
		return apiCall{http.MethodPost, environments, id, sha, requestOf(w.p, pr, sha, configMap("common", sha)+configMap("only-"+sha, sha))}
	case roll < 8 && pr > 1: // the first stays, so that not all the pushes wait for a namespace to go
		return apiCall{method: http.MethodDelete, path: environments + "/" + id, id: id, desired: gone}
	}
	return apiCall{method: http.MethodPost, path: "/v1/tick"}
}

func (w *world) step(replicas []*replica, step int) {
	turn, call, fate, stopAt, sleep := w.random.IntN(2), w.randomCall(step), w.random.IntN(10), 1+w.random.IntN(7), 2+w.random.IntN(4)
	if replicas[turn].asleepUntil > step {
		turn = 1 - turn
	}
	r := replicas[turn]
	r.wake()
	if fate >= 5 {
		stopAt = 0
	}
	stopped, woken, ended := make(chan struct{}), make(chan bool), make(chan struct{})
	r.tap.SetHook(w.hook(call, stopAt, stopped, woken))
	go func() {
		defer close(ended)
		_, _ = r.Try(w.t, call.method, call.path, call.body) // whatever the answer, the tap knows what was recorded
	}()
	select {
	case <-ended:
		w.t.Logf("%d: %d ran %s %s", step, turn, call.id, call.desired)
	case <-stopped:
		w.t.Logf("%d: %d stopped at write %d of %s %s; killed: %t", step, turn, stopAt, call.id, call.desired, fate < 2)
		if fate < 2 {
			r.tap.Inject(nil)
			r.Restart(w.t)
		}
		r.asleepUntil, r.wake = step+sleep, sync.OnceFunc(func() {
			woken <- fate >= 2 // a killed process's last write still arrives, late
			<-woken
			<-ended
		})
	}
}

// hook lets a call through, one request at a time, and stops it at its nth write.
func (w *world) hook(call apiCall, nth int, stopped chan<- struct{}, woken chan bool) apiproxy.Hook {
	var mu sync.Mutex
	writes, alive, recorded := 0, true, call.desired == ""
	return func(request apiproxy.Call, deliver func() int) bool {
		mu.Lock()
		defer mu.Unlock()
		if !alive || !request.Writes() {
			return alive && deliver() != 0
		}
		writes++
		if writes == nth {
			close(stopped)
			alive = <-woken
			defer close(woken)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		// A call's first write to the record sets the desired state. The later ones are status.
		status := deliver()
		if !recorded && request.Name == "environment."+call.id && status < http.StatusMultipleChoices {
			w.desired[call.id] = call.desired
			recorded = true
		}
		return true
	}
}

func (w *world) checkConverged(r *replica) error {
	namespaces := map[string]string{}
	for _, namespace := range list[*corev1.Namespace](w.t, w.p.Cluster, kubeclient.Namespaces, "", w.p.Module.Selector()+","+preview.Label) {
		namespaces[namespace.Labels[preview.Label]] = namespace.Name
	}
	for id, desired := range w.desired {
		var e preview.Environment
		r.Call(w.t, http.MethodGet, environments+"/"+id, nil).Expect(w.t, http.StatusOK).Decode(w.t, &e)
		got, want := string(e.Status), "torn_down"
		if desired != gone {
			for _, object := range list[*corev1.ConfigMap](w.t, w.p.Cluster, kubeclient.ConfigMaps, e.Namespace, preview.Label) {
				got += fmt.Sprintf(" %s=%s", object.Name, object.Data["value"])
			}
			want = fmt.Sprintf("ready common=%[1]s only-%[1]s=%[1]s", desired)
			delete(namespaces, id)
		}
		if got != want {
			return fmt.Errorf("%s is %q (%s), want %q", id, got, e.Reason, want)
		}
	}
	if len(namespaces) > 0 {
		return fmt.Errorf("leaked the namespaces %v", namespaces)
	}
	return nil
}

// expectNoUnusedPlans ticks as if an hour had passed, since a plan that no record names is kept for a while.
func (w *world) expectNoUnusedPlans() {
	client, later := w.p.Cluster.Client, func() time.Time { return time.Now().Add(time.Hour) }
	cluster := func(context.Context, string) (*kubeclient.Client, error) { return client, nil }
	stacks := stack.NewRegistry(stack.Options{Module: w.p.Module, Home: client, Cluster: cluster, Now: later})
	manager := preview.NewManager(preview.Options{Module: w.p.Module, Home: client, Cluster: cluster, Stacks: stacks, Now: later})
	if _, err := manager.Tick(w.t.Context()); err != nil {
		w.t.Fatal(err)
	}
	var plans []string
	for _, secret := range list[*corev1.Secret](w.t, w.p.Cluster, kubeclient.Secrets, w.p.Module.SystemNamespace(), "") {
		if strings.HasPrefix(secret.Name, "plan.") {
			plans = append(plans, secret.Name)
		}
	}
	live := slices.DeleteFunc(slices.Collect(maps.Values(w.desired)), func(desired string) bool { return desired == gone })
	if len(plans) != len(live) || len(live) == 0 {
		w.t.Errorf("the plans are %v, for the desired states %v", plans, w.desired)
	}
}
