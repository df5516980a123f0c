package wire

import (
	"context"
	"sync"
)

// A builder gives a part, or says why it cannot be built.
type builder[T any] = func(context.Context) (T, error)

// once keeps the first part that build gives. A failure is not kept, so the next use tries again.
func once[T any](build builder[T]) builder[T] {
	var (
		mu    sync.Mutex
		built bool
		part  T
	)
	return func(ctx context.Context) (_ T, err error) {
		mu.Lock()
		defer mu.Unlock()

		if !built {
			part, err = build(ctx)
			built = err == nil
		}
		return part, err
	}
}

// with builds a part that needs another, which it builds first.
func with[In, Out any](input builder[In], build func(context.Context, In) (Out, error)) builder[Out] {
	return func(ctx context.Context) (part Out, err error) {
		built, err := input(ctx)
		if err != nil {
			return part, err
		}
		return build(ctx, built)
	}
}

// from is [with] for a constructor that cannot fail.
func from[In, Out any](input builder[In], build func(In) Out) builder[Out] {
	return with(input, func(_ context.Context, built In) (Out, error) { return build(built), nil })
}

// given is the builder of a part that costs nothing to make.
func given[T any](part T) builder[T] {
	return func(context.Context) (T, error) { return part, nil }
}
