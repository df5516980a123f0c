package installer

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
	if err == nil && verdicts[0].State != ready.Ready {
		return errors.New(verdicts[0].Reason)
	}
	return err
}
