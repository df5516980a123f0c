package inventory

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/singleflight"
)

// turns let the requests that want one list share it, so that memory holds a few copies of a large kind and not one for each.
// A request shares only a list that began after it asked, which is as fresh as its own would be.
type turns struct {
	waiting singleflight.Group
	running sync.Map // by key, a channel that is full while a list runs
}

var errLeaderLeft = errors.New("the request that was listing has ended")

func (t *turns) take(ctx context.Context, key string, list func() (*cacheEntry, error)) (*cacheEntry, error) {
	for {
		shared := t.waiting.DoChan(key, func() (any, error) { return t.lead(ctx, key, list) })
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case result := <-shared:
			if !errors.Is(result.Err, errLeaderLeft) {
				return result.Val.(*cacheEntry), result.Err
			}
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
		}
	}
}

// lead waits for the list that is running, then lists for all who have come by then.
func (t *turns) lead(ctx context.Context, key string, list func() (*cacheEntry, error)) (*cacheEntry, error) {
	stored, _ := t.running.LoadOrStore(key, make(chan struct{}, 1))
	running := stored.(chan struct{})
	select {
	case running <- struct{}{}:
		defer func() { <-running }()
	case <-ctx.Done():
		return nil, errLeaderLeft
	}

	t.waiting.Forget(key)
	entry, err := list()
	if err != nil && ctx.Err() != nil {
		return nil, errLeaderLeft
	}
	return entry, err
}
