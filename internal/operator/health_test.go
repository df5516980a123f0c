package operator

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/kubeclient"
)

func TestAWatchThatFailsOnEveryConnectionKeepsFailing(t *testing.T) {
	for name, tc := range map[string]struct {
		connected func(observe func(watch.State, error))
		live      bool
	}{
		"at once":          {func(func(watch.State, error)) {}, false},
		"after an event":   {func(observe func(watch.State, error)) { observe(watch.Heard, nil) }, true},
		"after some quiet": {func(func(watch.State, error)) { time.Sleep(steadyAfter) }, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			health := newWatchHealth(newMetrics(nil), watch.Options{})
			observe := health.options(t.Context(), kubeclient.Pods).Observe
			for range 10 {
				observe(watch.Reconnected, nil)
				tc.connected(observe)
				observe(watch.WatchFailed, errors.New("conversion failed"))
				time.Sleep(15 * time.Second)
			}
			if err := health.failingFor(time.Minute); (err == nil) != tc.live {
				t.Errorf("failing %s: got %v", name, err)
			}
		})
	}
}
