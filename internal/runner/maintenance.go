package runner

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/kubeclient"
)

// Reap deletes the pods of runs that nobody has called for their idle timeout, and calls reaped for each.
func (p Pool) Reap(ctx context.Context, reaped func(run string, err error)) error {
	var failures []error
	for _, namespace := range p.Runners.Namespaces() {
		for pod, err := range p.pods(namespace).All(ctx, kubeclient.ListOptions{LabelSelector: p.Module.Selector() + "," + runnerLabel}) {
			if err != nil {
				failures = append(failures, fmt.Errorf("list the runs in %s: %w", namespace, err))
				break
			}
			run, ours := p.runOf(pod)
			if !ours || pod.DeletionTimestamp != nil || p.Now().Before(expiresAt(pod)) {
				continue
			}
			if err := checkFormat(pod); err != nil {
				reaped(run, err)
				continue
			}
			// A conflict means that a call has renewed it since the list.
			if err := p.remove(ctx, pod, pod.ResourceVersion); !apierrors.IsConflict(err) {
				reaped(run, err)
			}
		}
	}
	return errors.Join(failures...)
}

// DryRun asks the apiserver whether it would take a runner's pod. That checks the namespace, the
// service account, the quota and every admission policy, and creates nothing.
func (p Pool) DryRun(ctx context.Context, runner string) error {
	p.Client = p.Client.DryRun()
	pod := p.Runners.Pod(runner, p.Module, "doctor", p.Now())
	pod.GenerateName, pod.Name = pod.Name+"-", ""
	_, err := p.pods(pod.Namespace).Create(ctx, pod)
	return err
}
