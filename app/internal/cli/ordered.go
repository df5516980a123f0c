package cli

import (
	"context"
	"sync"
)

// chunkSize is how many results a worker makes before it hands them on, so that handing on costs little.
const chunkSize = 16

// inOrder makes n results on several goroutines, and uses them in order on this one. The workers stay only a few
// chunks ahead. It stops at the first error in that order, as a plain loop would.
func inOrder[T any](ctx context.Context, n, workers int, produce func(context.Context, int) (T, error), use func(T) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	ahead := 4 * workers
	todo := make(chan *chunk[T], ahead)
	defer close(todo)
	for range workers {
		running.Go(func() {
			for next := range todo {
				next.fill(ctx, produce)
			}
		})
	}

	var started []*chunk[T]
	for next := 0; next < n || len(started) > 0; started = started[1:] {
		for ; next < n && len(started) < ahead; next += chunkSize {
			added := &chunk[T]{from: next, to: min(next+chunkSize, n), done: make(chan struct{})}
			started = append(started, added)
			todo <- added
		}
		if err := started[0].drain(use); err != nil {
			return err
		}
	}
	return nil
}

type chunk[T any] struct {
	from, to int
	results  []T
	err      error // of the one after the results
	done     chan struct{}
}

func (c *chunk[T]) fill(ctx context.Context, produce func(context.Context, int) (T, error)) {
	defer close(c.done)
	for i := c.from; i < c.to; i++ {
		var result T
		if result, c.err = produce(ctx, i); c.err != nil {
			return
		}
		c.results = append(c.results, result)
	}
}

func (c *chunk[T]) drain(use func(T) error) error {
	<-c.done
	for _, result := range c.results {
		if err := use(result); err != nil {
			return err
		}
	}
	return c.err
}
