package cel

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestATimeoutEndsAlikeWhetherOrNotAnythingWaitedOnIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end  func(cancelParent, cancel func())
		want error
	}{
		"time passes":     {func(_, _ func()) { time.Sleep(2 * time.Second) }, context.DeadlineExceeded},
		"the parent ends": {func(cancelParent, _ func()) { cancelParent() }, context.Canceled},
		"the run ends":    {func(_, cancel func()) { cancel() }, context.Canceled},
	} {
		for _, waited := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				parent, cancelParent := context.WithCancel(t.Context())
				defer cancelParent()
				ctx, cancel := WithTimeout(parent, time.Second)
				defer cancel()
				watched := ctx
				if waited {
					child, cancelChild := context.WithCancel(ctx)
					defer cancelChild()
					watched = child
				}
				if err := watched.Err(); err != nil {
					t.Fatalf("before %s: %v", name, err)
				}

				c.end(cancelParent, cancel)
				if !errors.Is(watched.Err(), c.want) || !errors.Is(context.Cause(watched), c.want) {
					t.Errorf("%s, waited %t: got %v because of %v, want %v", name, waited, watched.Err(), context.Cause(watched), c.want)
				}
				<-watched.Done()
			})
		}
	}
}
