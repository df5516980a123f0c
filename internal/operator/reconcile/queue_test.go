package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/kubeclient"
)

// The clock in these tests is synctest's, so their sleeps take no time and are exact.

func TestALaneKeepsItsOrderAndJoinsRepeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(10)
		var ran []string
		for i, id := range []string{"a", "b", "c", "b", "a", "", ""} {
			q.add(t.Context(), task{id: id, run: func(context.Context) error {
				time.Sleep(time.Second)
				ran = append(ran, fmt.Sprint(id, i))
				return nil
			}})
			synctest.Wait()
		}
		q.active.Wait()
		// The first a had started, so news of it needs another run.
		if want := []string{"a0", "b1", "c2", "a4", "5", "6"}; !slices.Equal(ran, want) {
			t.Errorf("ran %q, want %q", ran, want)
		}
	})
}

func TestLanesRunSideBySideUpToTheWorkerLimitAndAFullQueueBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, tasks = 4, 100
		q, release := newQueue(limit), make(chan struct{})
		var added, started atomic.Int32
		go func() {
			for i := range tasks {
				q.add(t.Context(), task{lane: fmt.Sprint(i), run: func(context.Context) error {
					started.Add(1)
					<-release
					return nil
				}})
				added.Add(1)
			}
		}()
		synctest.Wait()
		if started.Load() != workers || added.Load() != workers+limit {
			t.Errorf("%d started and %d added", started.Load(), added.Load())
		}
		close(release)
		synctest.Wait()
		if started.Load() != tasks || len(q.lanes) > 0 {
			t.Errorf("%d ran, and %d lanes are left", started.Load(), len(q.lanes))
		}
	})
}

func TestAFailingTaskBacksOffOutsideItsLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, began := newQueue(10), time.Now()
		var tries []time.Time
		q.add(t.Context(), task{id: "broken", run: func(context.Context) error {
			tries = append(tries, time.Now())
			if len(tries) < 15 {
				return errors.New("boom")
			}
			return nil
		}})
		var waited atomic.Int64
		waited.Store(-1)
		q.add(t.Context(), task{id: "sound", run: func(context.Context) error {
			waited.Store(int64(time.Since(began)))
			return nil
		}})
		time.Sleep(24 * time.Hour)
		synctest.Wait()
		if len(tries) != 15 || waited.Load() != 0 || len(q.retries) > 0 {
			t.Fatalf("%d tries, %d retries left, and the next task waited %d ns", len(tries), len(q.retries), waited.Load())
		}
		for i := range len(tries) - 1 {
			if gap, least := tries[i+1].Sub(tries[i]), min(firstBackoff<<i, maxBackoff); gap < least || gap > least*5/4 {
				t.Errorf("try %d came after %s, want %s and up to a quarter more", i+2, gap, least)
			}
		}
	})
}

func TestRetryAfterIsKeptUntilTheQueueStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), 150*time.Minute)
		defer stop()
		q, runs := newQueue(10), 0
		q.add(ctx, task{id: "a", run: func(context.Context) error {
			runs++
			return binding.RetryAfter(time.Hour)
		}})
		q.wait(ctx)
		time.Sleep(24 * time.Hour)
		if runs != 3 {
			t.Errorf("%d runs", runs)
		}
	})
}

func TestEachOrderSharesTheLanesThatItNames(t *testing.T) {
	laneCounts := map[capability.Order]int{capability.ByObject: 4, capability.ByNamespace: 3, capability.ByKind: 2, capability.Global: 1}
	for order, want := range laneCounts {
		lanes := map[string]bool{}
		for _, object := range []struct {
			resource        kubeclient.Resource
			namespace, name string
		}{{kubeclient.Pods, "a", "1"}, {kubeclient.Pods, "a", "2"}, {kubeclient.Pods, "b", "1"}, {kubeclient.Secrets, "a", "1"}} {
			h := &Handler{Resource: object.resource, Order: order}
			lanes[h.lane(&metav1.ObjectMeta{Namespace: object.namespace, Name: object.name})] = true
		}
		if len(lanes) != want {
			t.Errorf("%s gives %d lanes, want %d", order, len(lanes), want)
		}
	}
}
