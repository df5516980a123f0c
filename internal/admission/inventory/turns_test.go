package inventory

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
)

func TestRequestsShareOnlyAListThatBeganAfterThem(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var turns turns
		var asking sync.WaitGroup
		lists, answer := 0, make(chan struct{})
		ask := func(ctx context.Context, want int) {
			asking.Go(func() {
				entry, err := turns.take(ctx, "key", func() (*cacheEntry, error) {
					lists++
					numbered := &cacheEntry{Format: lists}
					<-answer
					return numbered, nil
				})
				if want == 0 && err == nil || want > 0 && (err != nil || entry.Format != want) {
					t.Errorf("want list %d, got %+v, %v", want, entry, err)
				}
			})
			synctest.Wait()
		}

		leaving, leave := context.WithCancel(t.Context())
		ask(t.Context(), 1)
		ask(leaving, 0)
		ask(t.Context(), 2)
		ask(t.Context(), 2)
		leave() // the one that would have listed for those after it
		synctest.Wait()
		close(answer)
		asking.Wait()
	})
}
