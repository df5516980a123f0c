package main

import (
	"errors"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/capability"
	"postern.dev/postern/capability/capabilitytest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shop(image string) *WebApp {
	return &WebApp{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: WebAppSpec{Image: image, Replicas: new(int32(2))}}
}

func TestAWebAppIsDeployedReportedAndRetired(t *testing.T) {
	cluster := capabilitytest.NewCluster(webApps())
	defer cluster.Close()
	expectReport := func(want string) {
		t.Helper()
		must(t, cluster.Advance(time.Minute))
		if item, err := cluster.Store("webapps").Get(t.Context(), reportKey); string(item.Value) != want {
			t.Errorf("the report is %s (%v), want %s", item.Value, err, want)
		}
	}

	app := shop("example.com/shop:1")
	must(t, cluster.Create(app))
	if app.Status.Phase != "Deploying" {
		t.Errorf("a new app is %s", app.Status.Phase)
	}

	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}
	must(t, cluster.Get(deployment))
	deployment.Status = appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 2, UpdatedReplicas: 2, AvailableReplicas: 2}
	must(t, cluster.Update(deployment))
	must(t, cluster.Get(app))
	if app.Status.Phase != "Ready" {
		t.Errorf("an app whose Deployment has rolled out is %s", app.Status.Phase)
	}
	expectReport(`{"example.com/shop:1":1}`)

	must(t, cluster.Delete(app))
	expectReport(`{}`)
}

func TestLatestIsRefused(t *testing.T) {
	cluster := capabilitytest.NewCluster(webApps())
	defer cluster.Close()
	var denial *capability.Denial
	err := cluster.Create(shop("example.com/shop:latest"))
	if !errors.As(err, &denial) || denial.Message != "[webapps] name a version, not latest (spec.image)" {
		t.Errorf("Create = %v", err)
	}
}
