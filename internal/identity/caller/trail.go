package caller

import (
	"context"
	"sync"
)

// A Trail gathers, while a call runs, what its audit line will say.
type Trail struct {
	mutex sync.Mutex
	line  AuditLine
}

type trailKey struct{}

// Trace starts the trail of a call.
func Trace(ctx context.Context) (context.Context, *Trail) {
	trail := &Trail{}
	return context.WithValue(ctx, trailKey{}, trail), trail
}

// Line gives what has been gathered. Its caller has no name unless authenticated.
func (t *Trail) Line() AuditLine {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.line
}

// Concerning notes the environment that the call is about.
func Concerning(ctx context.Context, id string) {
	note(ctx, func(line *AuditLine) { line.Environment = id })
}

// Concerns reports whether the call's audit line will name an environment.
func Concerns(ctx context.Context, id string) bool {
	trail, traced := ctx.Value(trailKey{}).(*Trail)
	return traced && trail.Line().Environment == id
}

// Because notes why the call failed.
func Because(ctx context.Context, err error) {
	note(ctx, func(line *AuditLine) { line.Reason = err.Error() })
}

func note(ctx context.Context, edit func(*AuditLine)) {
	trail, traced := ctx.Value(trailKey{}).(*Trail)
	if !traced {
		return
	}
	trail.mutex.Lock()
	defer trail.mutex.Unlock()
	edit(&trail.line)
}
