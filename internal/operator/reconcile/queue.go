package reconcile

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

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
	// id names the work. A task is dropped if one with its id is still waiting, and
	// else is retried until it succeeds. Without an id it runs exactly once.
	id  string
	run func(context.Context) error
}

// A queue runs tasks until its context ends. A task that fails waits outside
// its lane, so that one broken object does not hold up the others.
type queue struct {
	room    *semaphore.Weighted // for tasks that wait
	workers *semaphore.Weighted // for tasks that run
	active  sync.WaitGroup

	mu      sync.Mutex
	lanes   map[string][]task // a lane has a goroutine for as long as it is here
	waiting map[string]bool
	retries map[string]pendingRetry
}

type pendingRetry struct {
	timer   *time.Timer
	backoff time.Duration
}

func newQueue(limit int64) *queue {
	return &queue{
		room:    semaphore.NewWeighted(limit),
		workers: semaphore.NewWeighted(workers),
		lanes:   map[string][]task{},
		waiting: map[string]bool{},
		retries: map[string]pendingRetry{},
	}
}

// add blocks while the queue is full.
func (q *queue) add(ctx context.Context, t task) {
	if q.room.Acquire(ctx, 1) != nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting[t.id] || ctx.Err() != nil {
		q.room.Release(1)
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
	for q.workers.Acquire(ctx, 1) == nil {
		t, found := q.next(lane)
		if found {
			q.finish(ctx, t, t.run(ctx))
		}
		q.workers.Release(1)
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
	tasks[0] = task{} // frees what it holds
	q.lanes[lane] = tasks[1:]
	delete(q.waiting, t.id)
	if pending, found := q.retries[t.id]; found {
		pending.timer.Stop()
	}
	q.room.Release(1)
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
	q.retries[t.id] = pendingRetry{backoff: backoff, timer: time.AfterFunc(delay, func() { q.add(ctx, t) })}
}
