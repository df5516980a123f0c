package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/document/charset"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

const (
	// How long one call waits for a pod, when it has no deadline or a distant one.
	longestWait = 20 * time.Second
	// What is kept of the deadline for handing the job over: a quarter, or this if it is less.
	handoverTime = 5 * time.Second
)

// Pool is the runs of one module. It keeps nothing between calls.
type Pool struct {
	Client  *kubeclient.Client
	Module  naming.Module
	Runners Runners
	Now     func() time.Time
}

// Submit makes sure of the run's pod, waits for it as long as ctx allows, and hands it the job.
// If the pod is still starting, delivered is false, the answer says why, and the call is to be repeated.
func (p Pool) Submit(ctx context.Context, run string, body []byte) (answer json.RawMessage, delivered bool, err error) {
	body, err = charset.Decode(body)
	if err != nil {
		return nil, false, fault.Invalid.Errorf("request body: %w", err)
	}
	job, err := parseSubmission(body)
	if err := errors.Join(p.check(run), err); err != nil {
		return nil, false, err
	}
	pod, state, err := p.await(ctx, run, job.Runner)
	if err == nil && state.status == Running {
		answer, state, err = p.ask(ctx, run, pod, http.MethodPost, body, "jobs")
	}
	switch {
	case err != nil:
		return nil, false, err
	case state.status == Failed:
		refusal := fault.Conflict.Errorf("run %s: %s", run, state.reason)
		if pod != nil && pod.DeletionTimestamp == nil {
			refusal = fmt.Errorf("%w; release the run to get a new pod", refusal)
		}
		return nil, false, fault.WithDetails(refusal, fault.Details{"reason": state.reason})
	case state.status == Pending:
		return state.document(job.JobID), false, nil
	}
	return answer, true, nil
}

// Job returns what the runner says of a job. If the pod cannot answer, the pod's state is the job's.
func (p Pool) Job(ctx context.Context, run, job string) (json.RawMessage, error) {
	if err := errors.Join(p.check(run), CheckID("job", job)); err != nil {
		return nil, err
	}
	pod, err := p.find(ctx, run)
	if err != nil {
		return nil, err
	}
	if err := p.renew(ctx, pod); err != nil {
		return nil, err
	}
	state := p.stateOf(pod)
	if state.status == Running {
		var answer json.RawMessage
		if answer, state, err = p.ask(ctx, run, pod, http.MethodGet, nil, "jobs", job); err != nil || state.status == Running {
			return answer, err
		}
	}
	return state.document(job), nil
}

// Release deletes the run's pod, and reports whether there was one.
func (p Pool) Release(ctx context.Context, run string) (existed bool, err error) {
	if err := p.check(run); err != nil {
		return false, err
	}
	pods, err := p.findAll(ctx, run)
	for _, pod := range pods {
		err = errors.Join(err, p.remove(ctx, pod, ""))
	}
	return len(pods) > 0, err
}

func (p Pool) check(run string) error {
	if len(p.Runners) == 0 {
		return fault.Invalid.Errorf("no runner is configured; add one under runners in postern.yaml")
	}
	return CheckID("run", run)
}

// await returns the run's pod once it is past starting, or when the time for waiting is up.
func (p Pool) await(ctx context.Context, run, runner string) (*corev1.Pod, state, error) {
	patience := longestWait
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		patience = min(patience, left-min(left/4, handoverTime))
	}
	timeUp := time.After(patience)
	pod, err := p.ensure(ctx, run, runner)
	for pause := 25 * time.Millisecond; err == nil; pause = min(2*pause, time.Second) {
		current := p.stateOf(pod)
		// A run that was released starts afresh, but only once its old pod has made room.
		leaving := pod != nil && pod.DeletionTimestamp != nil
		if leaving {
			current = p.runnerOf(pod).stateBehind(pod, p.Now())
		}
		if current.status != Pending {
			return pod, current, p.renew(ctx, pod)
		}
		select {
		case <-ctx.Done():
			return nil, current, context.Cause(ctx)
		case <-timeUp:
			return pod, current, p.renew(ctx, pod)
		case <-time.After(pause):
		}
		if leaving {
			pod, err = p.ensure(ctx, run, runner)
		} else if pod, err = p.find(ctx, run); pod != nil && pod.DeletionTimestamp != nil {
			return pod, p.stateOf(pod), err // released while this call waited: do not bring it back
		}
	}
	return nil, state{}, err
}

// ask calls the runner. When that fails because the pod has just died, it returns the pod's state instead.
func (p Pool) ask(ctx context.Context, run string, pod *corev1.Pod, method string, body []byte, path ...string) (json.RawMessage, state, error) {
	answer, err := p.proxy(ctx, pod, method, body, path)
	if fault.KindOf(err) == fault.Unavailable {
		if pod, findErr := p.find(ctx, run); findErr == nil && p.stateOf(pod).status == Failed {
			return nil, p.stateOf(pod), nil
		}
	}
	return answer, state{status: Running}, err
}

func (p Pool) stateOf(pod *corev1.Pod) state { return p.runnerOf(pod).stateOf(pod, p.Now()) }

// runnerOf is the zero Runner, with every default, once the pod's has left the configuration.
func (p Pool) runnerOf(pod *corev1.Pod) Runner {
	if pod == nil {
		return Runner{}
	}
	return p.Runners[pod.Labels[runnerLabel]]
}
