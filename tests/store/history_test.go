package store_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// A call is one operation on one key. No two writes have the same value, so a
// value also stands for its version.
type call struct {
	verb, key       string
	expected, value string
}

// An answer is a read's value, or how a write ended.
type answer string

const (
	done     answer = "done"
	conflict answer = "conflict"
	unknown  answer = "unknown"
)

// register is the specification: a key is one value, and every operation on it is atomic.
func register() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return absent },
		Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
			byKey := map[string][]porcupine.Operation{}
			for _, operation := range history {
				key := operation.Input.(call).key
				byKey[key] = append(byKey[key], operation)
			}
			for _, part := range byKey {
				parts = append(parts, part)
			}
			return parts
		},
		Step: func(state, input, output any) (bool, any) {
			c, got := input.(call), output.(answer)
			switch {
			case c.verb == "get":
				return string(got) == state, state
			case c.expected != "" && c.expected != state:
				return got != done, state
			}
			return got != conflict, c.value
		},
	}
}

// A client makes random calls, and bases its swaps on what it last saw.
type client struct {
	id     int
	store  capability.Store
	random *rand.Rand
	seen   map[string]capability.Item
}

func (c *client) next(ctx context.Context, n int) (call, answer) {
	key, value := fmt.Sprint("key", c.random.IntN(3)), fmt.Sprint(c.id, "-", n)
	seen, hasSeen := c.seen[key]
	var (
		made call
		item capability.Item
		err  error
	)
	switch choice := c.random.IntN(10); {
	case choice < 2:
		made = call{"set", key, "", value}
		item, err = c.store.Set(ctx, key, []byte(value), capability.Forever)
	case choice == 2:
		made = call{"create", key, absent, value}
		item, err = c.store.Create(ctx, key, []byte(value), capability.Forever)
	case choice == 3:
		made, err = call{"delete", key, "", absent}, c.store.Delete(ctx, key)
	case choice == 4 && hasSeen:
		made, err = call{"compare and delete", key, string(seen.Value), absent}, c.store.CompareAndDelete(ctx, seen)
	case choice < 7 && hasSeen:
		made = call{"compare and swap", key, string(seen.Value), value}
		item, err = c.store.CompareAndSwap(ctx, seen, []byte(value), capability.Forever)
	default:
		made = call{verb: "get", key: key}
		item, err = c.store.GetFresh(ctx, key)
	}
	if item.Version != "" {
		c.seen[key] = item
	}
	switch {
	case errors.Is(err, capability.ErrNotFound):
		return made, absent
	case errors.Is(err, capability.ErrConflict):
		return made, conflict
	case err != nil:
		return made, unknown
	case made.verb == "get":
		return made, answer(item.Value)
	}
	return made, done
}

// unreliable is an apiserver that is at times slow, throttles, and loses writes or their answers.
func unreliable(seed uint64, lost *atomic.Int32) apiproxy.Fault {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		mu.Lock()
		roll := random.IntN(100)
		mu.Unlock()
		switch writes := r.Method != http.MethodGet; {
		case roll < 8:
			apiproxy.Throttle(w, r, apiserver)
		case roll < 16:
			time.Sleep(30 * time.Millisecond)
			apiserver.ServeHTTP(w, r)
		case roll < 22 && writes:
			lost.Add(1)
			apiproxy.DropAnswer(w, r, apiserver)
		case roll < 26 && writes:
			timeOutAfterwards(w, r, apiserver)
		case roll < 28 && writes:
			apiproxy.Drop(w, r, apiserver)
		default:
			apiserver.ServeHTTP(w, r)
		}
	}
}

func TestWritesAndFreshReadsAreLinearizableUnderFaults(t *testing.T) {
	t.Parallel()
	server := sandboxtest.RealRedis(t)
	expectLinearizable(t, newInstall(t, server.URL),
		func() { must.Succeed(t, server.Client(t).Save(t.Context()).Err()) },
		func() { server.Flush(t) },
		signal(t, server, syscall.SIGSTOP),
		signal(t, server, syscall.SIGCONT),
		server.Process.Kill,
		func() { server.Restart(t) }, // from the snapshot
		func() {},
	)
}

func TestWritesAndFreshReadsAreLinearizableAcrossASentinelFailover(t *testing.T) {
	t.Parallel()
	url, master, standby := startSentinelSet(t)
	expectLinearizable(t, newInstall(t, url),
		func() {},
		signal(t, master, syscall.SIGSTOP),
		func() { awaitReplication(t, standby, "role:master") },
		signal(t, master, syscall.SIGCONT), // for a while, both believe that they are the master
		func() {},
	)
}

func TestWritesAndFreshReadsAreLinearizableAcrossARestartOfTheApiserver(t *testing.T) {
	t.Parallel()
	cluster, controlPlane := sandboxtest.Private(t)
	expectLinearizable(t, install{cluster: cluster, name: "postern", redis: sandboxtest.RealRedis(t).URL},
		func() {},
		func() {},
		func() {
			time.Sleep(50 * time.Millisecond) // so that it dies with calls in flight
			controlPlane.StopAPIServer()
			must.Succeed(t, controlPlane.StartAPIServer(t.Context()))
		},
		func() {},
		func() {},
	)
}

// expectLinearizable runs a round of concurrent calls beside each fault, all on an unreliable apiserver.
func expectLinearizable(t *testing.T, in install, faults ...func()) {
	t.Helper()
	const replicas, clientsEach, callsPerRound = 3, 2, 10
	in.replica(t).set("namespace", "made")
	var lost atomic.Int32
	var clients []*client
	for i := range replicas {
		r := in.replica(t)
		r.proxy.Inject(unreliable(uint64(i), &lost))
		for range clientsEach {
			id := len(clients)
			clients = append(clients, &client{id: id, store: r, random: rand.New(rand.NewPCG(uint64(id), 1)), seen: map[string]capability.Item{}})
		}
	}

	var mu sync.Mutex
	var history []porcupine.Operation
	var clock atomic.Int64
	outcomes := map[answer]int{}
	for round, fault := range faults {
		var calling sync.WaitGroup
		for _, c := range clients {
			calling.Go(func() {
				for n := range callsPerRound {
					operation := porcupine.Operation{ClientId: c.id, Call: clock.Add(1)}
					made, got := c.next(t.Context(), round*callsPerRound+n)
					operation.Input, operation.Output, operation.Return = made, got, clock.Add(1)
					if got == unknown {
						operation.Return = math.MaxInt64 // it may take effect at any later time, or never
					}
					mu.Lock()
					outcomes[got]++
					if got != unknown || made.verb != "get" {
						history = append(history, operation)
					}
					mu.Unlock()
				}
			})
		}
		fault()
		calling.Wait()
	}

	t.Logf("%d calls: %d writes done, %d conflicts, %d unknown; %d answers lost", len(history), outcomes[done], outcomes[conflict],
		outcomes[unknown], lost.Load())
	if outcomes[done] < len(history)/5 || outcomes[conflict] == 0 || lost.Load() == 0 {
		t.Error("this history is too tame to show anything")
	}
	if result := porcupine.CheckOperationsTimeout(register(), history, sandboxtest.Patience); result != porcupine.Ok {
		var text strings.Builder
		for _, operation := range history {
			fmt.Fprintln(&text, operation.Call, operation.Return, operation.Input, operation.Output)
		}
		t.Errorf("the history is %s:\n%s", result, &text)
	}
}

func TestTheModelRefusesAStaleReadAndASecondWinner(t *testing.T) {
	for name, last := range map[string]porcupine.Operation{
		"stale read":    {Input: call{verb: "get"}, Output: answer(absent), Call: 3, Return: 4},
		"second winner": {Input: call{"create", "", absent, "b"}, Output: done, Call: 1, Return: 4},
	} {
		first := porcupine.Operation{Input: call{"create", "", absent, "a"}, Output: done, Call: 1, Return: 2}
		if porcupine.CheckOperations(register(), []porcupine.Operation{first, last}) {
			t.Errorf("a %s passed", name)
		}
	}
}
