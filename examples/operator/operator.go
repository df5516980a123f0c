package main

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/capability"
	"postern.dev/postern/kubeclient"
)

// The store holds each WebApp's image under imagePrefix, and their sum under reportKey.
const (
	imagePrefix = "image/"
	reportKey   = "report"
)

func webApps() *capability.Capability {
	c := capability.New("webapps")
	c.Defines(webAppCRD)

	capability.When[*WebApp](c).IsCreatedOrUpdated().
		Validate(refuseLatest).
		Owns(kubeclient.Deployments).Reconcile(deploy).
		Finalize(retire)

	c.Every("report", time.Minute).Run(report)

	return c
}

func refuseLatest(_ context.Context, req *capability.Request[*WebApp]) error {
	// An old WebApp must stay free to change in other ways, such as losing its finalizer.
	unchanged := req.OldObject != nil && req.OldObject.Spec.Image == req.Object.Spec.Image
	if !unchanged && strings.HasSuffix(req.Object.Spec.Image, ":latest") {
		return &capability.Denial{Message: "name a version, not latest", Field: "spec.image"}
	}
	return nil
}

func deploy(ctx context.Context, change *capability.Change[*WebApp]) error {
	app := change.Object
	deployment := deploymentFor(app)
	if err := change.Apply(ctx, deployment); err != nil {
		return err
	}
	if _, err := change.Store.Set(ctx, imageKey(app), []byte(app.Spec.Image), capability.Forever); err != nil {
		return err
	}
	app.Status = WebAppStatus{Phase: "Deploying", ObservedGeneration: app.Generation}
	if rolledOut(deployment) {
		app.Status.Phase = "Ready"
	}
	return change.UpdateStatus(ctx)
}

func deploymentFor(app *WebApp) *appsv1.Deployment {
	labels := map[string]string{"example.com/webapp": capability.SanitizeName(app.Name)}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name, OwnerReferences: capability.OwnedBy(app)},
		Spec: appsv1.DeploymentSpec{
			Replicas: app.Spec.Replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: app.Spec.Image}}},
			},
		},
	}
}

func rolledOut(d *appsv1.Deployment) bool {
	wanted, status := d.Spec.Replicas, d.Status
	return wanted != nil && status.ObservedGeneration == d.Generation &&
		status.Replicas == *wanted && status.UpdatedReplicas == *wanted && status.AvailableReplicas == *wanted
}

// retire cleans up what the garbage collector cannot see. The Deployment goes with its owner.
func retire(ctx context.Context, change *capability.Change[*WebApp]) error {
	return change.Store.Delete(ctx, imageKey(change.Object))
}

func report(ctx context.Context, tick *capability.Tick) error {
	items, err := tick.Store.List(ctx, imagePrefix)
	if err != nil {
		return err
	}
	appsByImage := map[string]int{}
	for _, item := range items {
		appsByImage[string(item.Value)]++
	}
	encoded, err := json.Marshal(appsByImage)
	if err != nil {
		return err
	}
	_, err = tick.Store.Set(ctx, reportKey, encoded, capability.Forever)
	return err
}

func imageKey(app *WebApp) string { return imagePrefix + app.Namespace + "/" + app.Name }
