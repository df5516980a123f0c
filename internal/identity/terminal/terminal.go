// Package terminal lets a program that Postern starts ask its user to sign in, which a line of progress would erase.
// Start at [Borrow].
package terminal

import "context"

type pauseKey struct{}

// WithPause is for whoever draws on the terminal. Between pause and resume, it must not.
func WithPause(ctx context.Context, pause func() (resume func())) context.Context {
	return context.WithValue(ctx, pauseKey{}, pause)
}

// Borrow keeps the terminal clear until giveBack is called.
func Borrow(ctx context.Context) (giveBack func()) {
	if pause, ok := ctx.Value(pauseKey{}).(func() func()); ok {
		return pause()
	}
	return func() {}
}
