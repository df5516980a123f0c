// Package logs reads what a namespace's containers have printed, and its Events, for people who may not read its Secrets.
// Start at [Reader.Read]. choose.go picks the containers and their runs, container.go reads one, and mask.go makes the text safe to show.
package logs

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/kubeclient"
)

// The limits keep an answer well within the 6 MB that Lambda allows.
const (
	DefaultTail   = 100
	MaxTail       = 2000
	maxContainers = 12
	maxEvents     = 20
	parallelReads = 4
)

// A Query says which logs to read. The zero value asks for what is failing, or for everything if nothing is.
type Query struct {
	// Object is KIND/NAME or NAME.
	Object    string
	Container string
	// Previous asks for the run before the present one.
	Previous bool
	// Tail is how many of each container's last lines to read. Zero means DefaultTail.
	Tail int
	// Cursor is that of an earlier answer, and asks for only what has come since.
	Cursor string
}

// Logs are the answer to a [Query].
type Logs struct {
	Containers []Container `json:"containers"`
	Omitted    int         `json:"omitted,omitempty" doc:"How many more containers match"`
	Events     []Event     `json:"events"`
	Cursor     string      `json:"cursor" doc:"Pass this as ?cursor= for what comes next"`
}

// A Container is one run of one container.
type Container struct {
	Pod      string `json:"pod"`
	Name     string `json:"name"`
	Previous bool   `json:"previous,omitempty" doc:"True if this is the run before the present one"`
	Failing  bool   `json:"failing,omitempty"`
	State    string `json:"state" doc:"How this run stands, or how it ended"`
	Lines    []Line `json:"lines"`
	Error    string `json:"error,omitempty" doc:"Why the lines could not be read"`
}

func (c Container) String() string { return c.Pod + "/" + c.Name }

// A Line is one line of a log, without its line break.
type Line struct {
	Time time.Time `json:"time,omitzero"`
	Text string    `json:"text"`
}

// An Event is a Kubernetes Event.
type Event struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Object  string    `json:"object"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}

// IsEmpty reports whether there is neither a line nor an Event.
func (l Logs) IsEmpty() bool {
	return len(l.Events) == 0 && !slices.ContainsFunc(l.Containers, func(c Container) bool { return len(c.Lines) > 0 })
}

// A Reader reads in one namespace.
type Reader struct {
	Client    *kubeclient.Client
	Namespace string
	// Objects are those that are expected there, as Kind/name. A query may name one that has no pod or Event yet.
	Objects []string
	// Hidden are values to mask besides those of the namespace's Secrets.
	Hidden []string
	Now    time.Time
}

// Read answers a query. It fails rather than show a line that it could not mask.
func (r Reader) Read(ctx context.Context, query Query) (Logs, error) {
	return r.read(ctx, query, func() (func(string) string, error) { return r.masker(ctx) })
}

// Await returns once a query has something to show, or fails, or ctx ends. It looks after each interval.
// Nothing that it reads is shown, so one reading of the Secrets does for the whole wait.
func (r Reader) Await(ctx context.Context, query Query, interval time.Duration) {
	masker := sync.OnceValues(func() (func(string) string, error) { return r.masker(ctx) })
	for retry.Pause(ctx, interval) == nil {
		found, err := r.read(ctx, query, masker)
		if err != nil || !found.IsEmpty() {
			return
		}
	}
}

// read asks for the mask only after it has listed the pods and the Events, so that it covers every Secret that they had.
func (r Reader) read(ctx context.Context, query Query, masker func() (func(string) string, error)) (Logs, error) {
	if query.Tail < 0 || query.Tail > MaxTail {
		return Logs{}, fault.Invalid.Errorf("tail: it must be from 1 to %d", MaxTail)
	}
	position, err := parseCursor(query.Cursor)
	if err != nil {
		return Logs{}, err
	}
	pods, err := list[*corev1.Pod](ctx, r, kubeclient.Pods)
	if err != nil {
		return Logs{}, err
	}
	events, err := list[*corev1.Event](ctx, r, kubeclient.Events)
	if err != nil {
		return Logs{}, err
	}
	chosen, err := r.choose(query, pods, events)
	if err != nil {
		return Logs{}, err
	}
	show, err := masker()
	if err != nil {
		return Logs{}, err
	}

	runs := chosen.runs[:min(len(chosen.runs), maxContainers)]
	found := Logs{Containers: make([]Container, len(runs)), Omitted: len(chosen.runs) - len(runs)}
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for index, run := range runs {
		group.Go(func() error {
			found.Containers[index] = r.readLatest(ctx, run, query, position.Lines[run.String()], show)
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return Logs{}, err
	}
	found.Events = newEvents(chosen.events, position.Events, show)
	found.Cursor = position.after(found, pods).String()
	return found, nil
}

func list[T metav1.Object](ctx context.Context, r Reader, resource kubeclient.Resource) ([]T, error) {
	objects, err := kubeclient.For[T](r.Client, resource).In(r.Namespace).Collect(ctx, kubeclient.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the %s of namespace %s: %w", resource.Plural, r.Namespace, err)
	}
	return objects, nil
}

// A cursor is how far a caller has read. The caller keeps it, so that any process can answer the next call.
type cursor struct {
	// Lines has the time of the last line, by pod/container.
	Lines map[string]time.Time `json:"lines,omitempty"`
	// Events has a digest of each Event that was last in view. Their times are too coarse to go by.
	Events []uint32 `json:"events,omitempty"`
}

func parseCursor(text string) (position cursor, err error) {
	if text == "" {
		return cursor{}, nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(decoded, &position) != nil {
		return cursor{}, fault.Invalid.Errorf("cursor: it is not that of an earlier answer")
	}
	return position, nil
}

func (c cursor) String() string {
	encoded, _ := json.Marshal(c) // it is plain data
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// after moves a cursor past an answer, and forgets the pods that have gone.
func (c cursor) after(found Logs, pods []*corev1.Pod) cursor {
	next := cursor{Lines: map[string]time.Time{}, Events: c.Events}
	for _, pod := range pods {
		for _, status := range containerStatuses(pod) {
			key := Container{Pod: pod.Name, Name: status.Name}.String()
			if last, read := c.Lines[key]; read {
				next.Lines[key] = last
			}
		}
	}
	for _, container := range found.Containers {
		for _, line := range container.Lines {
			if line.Time.After(next.Lines[container.String()]) {
				next.Lines[container.String()] = line.Time
			}
		}
	}
	for _, event := range found.Events {
		next.Events = append(next.Events, event.digest())
	}
	next.Events = next.Events[max(0, len(next.Events)-2*maxEvents):]
	return next
}
