package installer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/kubeclient"
)

// awaitRollouts waits until only the new pods are left, so that each accepts what the new webhooks send.
func (in Installer) awaitRollouts(ctx context.Context, deployments []*unstructured.Unstructured) error {
	since := time.Now()
	for _, deployment := range deployments {
		ref := apply.RefOf(deployment)
		if err := in.await(ctx, ref.String(), func(ctx context.Context) error { return in.checkRollout(ctx, ref, since) }); err != nil {
			return err
		}
	}
	return nil
}

func (in Installer) checkRollout(ctx context.Context, ref apply.Ref, since time.Time) error {
	live, err := kubeclient.For[*unstructured.Unstructured](in.Client, kubeclient.Deployments).In(ref.Namespace).Get(ctx, ref.Name)
	if err != nil {
		return err
	}
	inspector := inspect.Inspector{Client: in.Client, Namespace: ref.Namespace, Now: time.Now()}
	verdicts, err := inspector.Judge(ctx, inspect.Subject{Live: live, AppliedAt: since})
	if err != nil || verdicts[0].State == ready.Ready {
		return err
	}
	reason := verdicts[0].Reason
	if strings.Contains(reason, "exit code") {
		reason += in.lastLogLine(ctx, live)
	}
	return errors.New(reason)
}

// lastLogLine gives ": " and the last line that the newest crashed pod of a Deployment logged, or nothing.
// The chart has the kubelet copy the end of the log into the pod's status.
func (in Installer) lastLogLine(ctx context.Context, deployment *unstructured.Unstructured) string {
	selector, _, _ := unstructured.NestedStringMap(deployment.Object, "spec", "selector", "matchLabels")
	pods, err := kubeclient.For[*corev1.Pod](in.Client, kubeclient.Pods).In(deployment.GetNamespace()).
		Collect(ctx, kubeclient.ListOptions{LabelSelector: labels.FormatLabels(selector)})
	if err != nil {
		return ""
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, pod := range pods {
		for _, status := range pod.Status.ContainerStatuses {
			if exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); exit != nil && exit.Message != "" {
				log := strings.TrimSpace(exit.Message)
				return ": " + log[strings.LastIndex(log, "\n")+1:]
			}
		}
	}
	return ""
}
