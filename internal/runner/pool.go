package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/internal/document/charset"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

const (
	// longestWait is how long one call waits for a pod, if its deadline allows.
	longestWait = 20 * time.Second
	// handoverTime is kept back from the deadline for sending the job.
	handoverTime = 5 * time.Second
)

// A Pool manages the pods of one module's runs. It keeps nothing between calls.
type Pool struct {
	Client  *kubeclient.Client
	Module  naming.Module
	Runners Runners
	Now     func() time.Time
}

// Submit creates the run's pod if need be, waits for it as long as ctx allows, and hands it the job.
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
		answer, state, err = p.call(ctx, pod, http.MethodPost, body, "jobs")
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
		return state.asJob(job.JobID), false, nil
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
	if state.status != Running {
		return state.asJob(job), nil
	}
	answer, state, err := p.call(ctx, pod, http.MethodGet, nil, "jobs", job)
	if state.status != Running {
		return state.asJob(job), nil
	}
	return answer, err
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
func (p Pool) await(ctx context.Context, run, runner string) (pod *corev1.Pod, current state, err error) {
	waitCtx, cancel := retry.WithReserve(ctx, handoverTime)
	defer cancel()
	waitCtx, cancel = context.WithTimeout(waitCtx, longestWait)
	defer cancel()

	// A run that was released before this call gets a new pod, once the old one has gone. One released during the call does not.
	mayCreate := true
	backoff := wait.Backoff{Duration: 25 * time.Millisecond, Factor: 2, Cap: time.Second, Steps: math.MaxInt}
	// Running out of time is no error here: the state then says what the pod waits for.
	_ = backoff.DelayFunc().Until(waitCtx, true, true, func(context.Context) (done bool, _ error) {
		if mayCreate {
			pod, err = p.ensure(ctx, run, runner)
		} else {
			pod, err = p.find(ctx, run)
		}
		current = p.stateOf(pod)
		mayCreate = mayCreate && pod != nil && pod.DeletionTimestamp != nil
		if mayCreate {
			current = p.runnerOf(pod).stateWhileReplacing(pod, p.Now())
		}
		return current.status != Pending, err
	})
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, state{}, err
	}
	return pod, current, p.renew(ctx, pod)
}

// call sends a request to the runner. When that fails because the pod has just died, it returns the pod's state instead.
func (p Pool) call(ctx context.Context, pod *corev1.Pod, method string, body []byte, path ...string) (json.RawMessage, state, error) {
	answer, err := p.proxy(ctx, pod, method, body, path)
	if fault.KindOf(err) == fault.Unavailable {
		latest, findErr := p.find(ctx, pod.Annotations[runAnnotation])
		if findErr == nil && p.stateOf(latest).status == Failed {
			return nil, p.stateOf(latest), nil
		}
	}
	return answer, state{status: Running}, err
}

func (p Pool) stateOf(pod *corev1.Pod) state { return p.runnerOf(pod).stateOf(pod, p.Now()) }

// runnerOf gives the zero Runner, and so the defaults, if the pod's runner is no longer configured.
func (p Pool) runnerOf(pod *corev1.Pod) Runner {
	if pod == nil {
		return Runner{}
	}
	return p.Runners[pod.Labels[runnerLabel]]
}
