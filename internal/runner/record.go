package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

func (p Pool) pods(namespace string) kubeclient.Collection[*corev1.Pod] {
	return kubeclient.For[*corev1.Pod](p.Client, kubeclient.Pods).In(namespace)
}

// runOf returns the run that this module made the pod for, if it did.
func (p Pool) runOf(pod *corev1.Pod) (string, bool) {
	run := pod.Annotations[runAnnotation]
	return run, p.Module.Owns(pod) && pod.Labels[runnerLabel] != "" && pod.Name == PodName(p.Module, run)
}

func checkFormat(pod *corev1.Pod) error {
	if found := pod.Annotations[formatAnnotation]; found != format {
		return fault.Conflict.Errorf("Pod/%s/%s: it has format %q, and this Postern reads format %s", pod.Namespace, pod.Name, found, format)
	}
	return nil
}

// findAll returns the run's pods: none or one, but for a moment when two calls race. Someone
// else's pod of that name does not count.
func (p Pool) findAll(ctx context.Context, run string) ([]*corev1.Pod, error) {
	var found []*corev1.Pod
	for _, namespace := range p.Runners.Namespaces() {
		pod, err := p.pods(namespace).Get(ctx, PodName(p.Module, run))
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("run %s: find its pod: %w", run, err)
		}
		if id, ours := p.runOf(pod); !ours || id != run {
			continue
		}
		if err := checkFormat(pod); err != nil {
			return nil, err
		}
		found = append(found, pod)
	}
	return found, nil
}

// find returns the run's pod, or nil. It prefers one that is not being deleted.
func (p Pool) find(ctx context.Context, run string) (found *corev1.Pod, err error) {
	pods, err := p.findAll(ctx, run)
	for _, pod := range pods {
		if found == nil || found.DeletionTimestamp != nil {
			found = pod
		}
	}
	return found, err
}

// ensure returns the run's pod, which the named runner makes if there is none.
func (p Pool) ensure(ctx context.Context, run, runner string) (*corev1.Pod, error) {
	pod, err := p.find(ctx, run)
	if err == nil && pod == nil {
		pod, err = p.create(ctx, run, cmp.Or(runner, Default))
	}
	if err != nil {
		return nil, err
	}
	if has := pod.Labels[runnerLabel]; runner != "" && runner != has && pod.DeletionTimestamp == nil {
		return nil, fault.Conflict.Errorf("run %s: its pod is from the runner %q, not %.80q", run, has, runner)
	}
	return pod, nil
}

func (p Pool) create(ctx context.Context, run, runner string) (*corev1.Pod, error) {
	if _, known := p.Runners[runner]; !known {
		return nil, fault.Invalid.Errorf("there is no runner %.80q; there are: %s", runner, strings.Join(p.Runners.Names(), ", "))
	}
	wanted := p.Runners.Pod(runner, p.Module, run, p.Now())
	made, err := p.pods(wanted.Namespace).Create(ctx, wanted)
	if apierrors.IsAlreadyExists(err) {
		if pod, err := p.find(ctx, run); pod != nil || err != nil {
			return pod, err
		}
		return nil, fault.Conflict.Errorf("run %s: Pod/%s/%s exists, and Postern did not make it for this run",
			run, wanted.Namespace, wanted.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("run %s: create its pod: %w", run, err)
	}
	if len(p.Runners.Namespaces()) == 1 {
		return made, nil
	}
	// A name is unique only within a namespace, so a call for another runner may have raced with this one.
	pods, err := p.findAll(ctx, run)
	if len(pods) > 1 {
		return nil, errors.Join(fault.Conflict.Errorf("run %s: another call has just given it another runner", run), p.remove(ctx, made, ""))
	}
	return made, err
}

// renew keeps the pod from being reaped for another idle timeout.
func (p Pool) renew(ctx context.Context, pod *corev1.Pod) error {
	runner, now := p.runnerOf(pod), p.Now()
	if pod == nil || pod.DeletionTimestamp != nil || expiresAt(pod).Sub(now) >= runner.idleTimeout() {
		return nil
	}
	// A UID cannot change, so the patch is refused by any later pod of the same name.
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, pod.UID, expiresAnnotation, runner.expiry(now))
	if _, err := p.pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("Pod/%s/%s: renew: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// remove deletes the pod by its UID and, given a version, only if it is unchanged. A pod that is already gone is no error.
func (p Pool) remove(ctx context.Context, pod *corev1.Pod, version string) error {
	err := p.pods(pod.Namespace).Delete(ctx, pod.Name, kubeclient.DeleteOptions{UID: pod.UID, ResourceVersion: version})
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) && version == "" {
		return nil
	}
	return fmt.Errorf("Pod/%s/%s: delete: %w", pod.Namespace, pod.Name, err)
}
