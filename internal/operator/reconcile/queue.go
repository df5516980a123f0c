package reconcile

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"postern.dev/postern/internal/operator/binding"
)

const (
	workers = 16
	// queueLimit is how many tasks may wait. Beyond it the watches stop reading, and lose nothing.
	queueLimit = 4096

	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 5 * time.Minute
)

// A task is one call of one handler.
type task struct {
	// lane names the tasks that run one at a time, in the order in which they were added.
	lane string
	// id names the work. A task joins one with its id that is still waiting, and
	// is retried until it succeeds. Without an id it runs exactly once.
	id  string
	run func(context.Context) error
}

// A queue runs tasks until its context ends. A task that fails waits outside
// its lane, so that one broken object does not hold up the others.
type queue struct {
	room    chan struct{}
	workers chan struct{}
	active  sync.WaitGroup

	mu      sync.Mutex
	lanes   map[string][]task // a lane has a goroutine for as long as it is here
	waiting map[string]bool
	retries map[string]retry
}

type retry struct {
	timer   *time.Timer
	backoff time.Duration
}

func newQueue(limit int) *queue {
	return &queue{
		room:    make(chan struct{}, limit),
		workers: make(chan struct{}, workers),
		lanes:   map[string][]task{},
		waiting: map[string]bool{},
		retries: map[string]retry{},
	}
}

// add blocks while the queue is full.
func (q *queue) add(ctx context.Context, t task) {
	if !acquire(ctx, q.room) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting[t.id] || ctx.Err() != nil {
		<-q.room
		return
	}
	if t.id != "" {
		q.waiting[t.id] = true
	}
	lane, draining := q.lanes[t.lane]
	q.lanes[t.lane] = append(lane, t)
	if !draining {
		q.active.Go(func() { q.drain(ctx, t.lane) })
	}
}

// wait returns when the context has ended and no task is running.
func (q *queue) wait(ctx context.Context) {
	<-ctx.Done()
	q.mu.Lock() // after this, add starts no goroutine
	for _, pending := range q.retries {
		pending.timer.Stop()
	}
	q.mu.Unlock()
	q.active.Wait()
}

func (q *queue) drain(ctx context.Context, lane string) {
	for acquire(ctx, q.workers) {
		t, found := q.next(lane)
		if found {
			q.finish(ctx, t, t.run(ctx))
		}
		<-q.workers
		if !found {
			return
		}
	}
}

func (q *queue) next(lane string) (task, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	tasks := q.lanes[lane]
	if len(tasks) == 0 {
		delete(q.lanes, lane)
		return task{}, false
	}
	t := tasks[0]
	tasks[0], q.lanes[lane] = task{}, tasks[1:]
	delete(q.waiting, t.id)
	if pending, found := q.retries[t.id]; found {
		pending.timer.Stop()
	}
	<-q.room
	return t, true
}

func (q *queue) finish(ctx context.Context, t task, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil || t.id == "" || ctx.Err() != nil {
		delete(q.retries, t.id)
		return
	}
	backoff := min(max(2*q.retries[t.id].backoff, firstBackoff), maxBackoff)
	delay := backoff + rand.N(backoff/4)
	if asked, ok := errors.AsType[binding.RetryAfter](err); ok {
		backoff, delay = 0, max(time.Duration(asked), time.Millisecond)
	}
	q.retries[t.id] = retry{backoff: backoff, timer: time.AfterFunc(delay, func() { q.add(ctx, t) })}
}

func acquire(ctx context.Context, semaphore chan<- struct{}) bool {
	select {
	case semaphore <- struct{}{}:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
