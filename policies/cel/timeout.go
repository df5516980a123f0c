package cel

import (
	"context"
	"sync"
	"time"
)

// WithTimeout is [context.WithTimeout] for one run of a policy. It sets its timer only when something waits on it,
// since a run that the memo answers takes less time than setting a timer does.
func WithTimeout(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	c := &lazyTimeout{parent: parent, deadline: time.Now().Add(timeout)}
	return c, c.cancel
}

type lazyTimeout struct {
	parent   context.Context
	deadline time.Time

	mutex sync.Mutex
	// timed is nil until it is needed.
	timed    context.Context
	stop     context.CancelFunc
	canceled bool
}

func (c *lazyTimeout) start() context.Context {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.timed == nil {
		c.timed, c.stop = context.WithDeadline(c.parent, c.deadline)
	}
	if c.canceled {
		c.stop()
	}
	return c.timed
}

func (c *lazyTimeout) cancel() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.canceled = true
	if c.timed != nil {
		c.stop()
	}
}

func (c *lazyTimeout) Deadline() (time.Time, bool) { return c.start().Deadline() }
func (c *lazyTimeout) Done() <-chan struct{}       { return c.start().Done() }

func (c *lazyTimeout) Err() error {
	c.mutex.Lock()
	unused := c.timed == nil && !c.canceled
	c.mutex.Unlock()
	if unused && c.parent.Err() == nil && time.Now().Before(c.deadline) {
		return nil
	}
	return c.start().Err()
}

// Value asks the timed context if there is one, since that is how package context finds a cause and links a child.
func (c *lazyTimeout) Value(key any) any {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.timed == nil {
		return c.parent.Value(key)
	}
	return c.timed.Value(key)
}
