package installer

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/kubeclient"
)

var replicaSets = kubeclient.Resource{Group: appsv1.GroupName, Version: "v1", Kind: "ReplicaSet", Plural: "replicasets", Namespaced: true}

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
	ours := kubeclient.ListOptions{LabelSelector: in.Module.Selector()}
	pods, podsErr := kubeclient.For[*corev1.Pod](in.Client, kubeclient.Pods).In(ref.Namespace).Collect(ctx, ours)
	sets, setsErr := kubeclient.For[*appsv1.ReplicaSet](in.Client, replicaSets).In(ref.Namespace).Collect(ctx, ours)
	live, err := kubeclient.For[*unstructured.Unstructured](in.Client, kubeclient.Deployments).In(ref.Namespace).Get(ctx, ref.Name)
	if err := errors.Join(err, podsErr, setsErr); err != nil {
		return err
	}
	judge := ready.Judge{Evidence: ready.Evidence{Pods: pods, ReplicaSets: sets}, AppliedAt: since, Now: time.Now()}
	if verdict := judge.Object(live); verdict.State != ready.Ready {
		return errors.New(verdict.Reason)
	}
	return nil
}
