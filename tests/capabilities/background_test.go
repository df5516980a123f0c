package capabilities_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

func TestEachDueTimeFiresOnceThroughFailuresRestartsAndReplicas(t *testing.T) {
	in := newInstall(t)
	fired, c := &journal{t: t}, in.capability()
	c.Every("flaky", time.Hour).Times(12).Run(func(ctx context.Context, tick *capability.Tick) error {
		fired.add(tick.Due)
		return errors.Join(errors.New("boom"), tick.Store.Clear(ctx)) // which must not reach the schedule's progress
	})
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var want []string
	for hour := range 14 {
		now := start.Add(time.Duration(hour) * time.Hour)
		if hour < 12 {
			want = append(want, now.String())
		}
		var replicas sync.WaitGroup
		for range 3 {
			h, err := operator.New(in.load(c), operator.Options{Client: in.Client, Now: func() time.Time { return now }})
			must.Succeed(t, err)
			replicas.Go(func() {
				if _, err := h.FireSchedules(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		replicas.Wait()
	}
	fired.expect(want...)
}

func TestTheWatcherFiresSchedulesByItself(t *testing.T) {
	in := newInstall(t)
	fired, c := &journal{t: t}, in.capability()
	c.Every("often", time.Second).Times(3).Run(func(_ context.Context, tick *capability.Tick) error {
		fired.add(tick.Due)
		return errors.New("boom")
	})
	in.serving(in.Client, c)
	in.serving(in.Client, c)
	sandboxtest.Eventually(t, func() error {
		if all := fired.all(); len(slices.Compact(slices.Clone(all))) != 3 || len(all) != 3 {
			return fmt.Errorf("fired %q", all)
		}
		return nil
	})
}

func TestEveryReplicaIsReadyAfterItsHookAndThenHearsOfTheStore(t *testing.T) {
	in := newInstall(t)
	var mayStart atomic.Bool
	start := func() (*replica, *journal) {
		seen, c := &journal{t: t}, in.capability()
		c.OnReady(func(context.Context, capability.Env) error {
			if !mayStart.Load() {
				return errors.New("not yet")
			}
			seen.add("ready")
			return nil
		})
		c.Subscribe("flag/", func(_ context.Context, change *capability.ItemChange) error {
			seen.add(change.Item.Key, string(change.Item.Value), change.Deleted)
			return nil
		})
		return in.serving(in.Client, c), seen
	}
	a, seenByA := start()
	_, seenByB := start()
	store := a.Store("c")
	set := func(key, value string) {
		_, err := store.Set(t.Context(), key, []byte(value), capability.Forever)
		must.Succeed(t, err)
	}
	set("flag/x", "1")
	a.log.await("not yet")
	if a.Ready(t.Context()) == nil {
		t.Error("ready before the hook succeeded")
	}

	mayStart.Store(true)
	seenByA.await("flag/x")
	seenByB.await("flag/x")
	must.Succeed(t, a.Ready(t.Context()))
	set("other", "1")
	set("flag/x", "2")
	must.Succeed(t, store.Delete(t.Context(), "flag/x"))
	for _, seen := range []*journal{seenByA, seenByB} {
		seen.expect("ready", "flag/x 1 false", "flag/x 2 false", "flag/x 2 true")
	}
}
