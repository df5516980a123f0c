package capabilities_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// A webAppOperator is examples/operator, with one WebApp to look after.
type webAppOperator struct {
	harness.Postern
	t           *testing.T
	apps        kubeclient.Collection[*unstructured.Unstructured]
	deployments kubeclient.Collection[*appsv1.Deployment]
	shop        *unstructured.Unstructured
}

func readExample(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile(sandboxtest.Repository(t, "examples", "operator", name))
	must.Succeed(t, err)
	return text
}

func newOperator(t *testing.T) webAppOperator {
	o := webAppOperator{Postern: harness.OnCluster(t), t: t, shop: &unstructured.Unstructured{}}
	o.Binary = harness.Build(t, "examples/operator")
	namespace := o.Cluster.Namespace(t, o.Module.Labels())
	webApps := kubeclient.Resource{Group: "example.com", Version: "v1", Kind: "WebApp", Plural: "webapps", Namespaced: true}
	o.apps = kubeclient.For[*unstructured.Unstructured](o.Cluster.Client, webApps).In(namespace)
	o.deployments = kubeclient.For[*appsv1.Deployment](o.Cluster.Client, kubeclient.Deployments).In(namespace)
	must.Succeed(t, yaml.Unmarshal(readExample(t, "shop.yaml"), o.shop))
	return o
}

func (o webAppOperator) createShop() {
	o.t.Helper()
	_, err := o.apps.Create(o.t.Context(), o.shop)
	must.Succeed(o.t, err)
}

func readyAt(generation int64) func(*unstructured.Unstructured) bool {
	return func(app *unstructured.Unstructured) bool {
		return fmt.Sprint(app.Object["status"]) == fmt.Sprintf("map[observedGeneration:%d phase:Ready]", generation)
	}
}

// The operator watches the whole cluster, so its two runs take turns.
func TestTheOperatorExample(t *testing.T) {
	t.Parallel()
	client := sandboxtest.Shared(t).Client
	c := capability.New("crd")
	c.Defines(readExample(t, "crd.yaml"))
	definitions, err := operator.Load(operator.Settings{Name: "test"}, []*capability.Capability{c})
	must.Succeed(t, err)
	must.Succeed(t, definitions.InstallCRDs(t.Context(), client))
	sandboxtest.Cleanup(t, func(ctx context.Context) error {
		crds := kubeclient.Resource{Group: "apiextensions.k8s.io", Version: "v1", Plural: "customresourcedefinitions"}
		return kubeclient.For[*unstructured.Unstructured](client, crds).Delete(ctx, "webapps.example.com", kubeclient.DeleteOptions{})
	})
	t.Run("served", func(t *testing.T) { newOperator(t).served() })
	t.Run("on Lambda", func(t *testing.T) { newOperator(t).onLambda() })
}

func (o webAppOperator) served() {
	t, ctx := o.t, o.t.Context()
	admission := o.Serve(t, "--functions", "mutate,validate,monitor", "--policies", "builtin:none")
	admission.Register(t, harness.Rule("example.com", "webapps"))
	o.createShop()
	_, err := o.apps.Patch(ctx, "shop", types.MergePatchType, []byte(`{"spec":{"image":"example.com/shop:latest"}}`))
	expectRefusal(t, err, "[webapps] name a version, not latest (spec.image)")
	admission.Call(t, http.MethodGet, "/metrics", nil).Expect(t, http.StatusOK,
		`postern_capability_call_duration_seconds_count{action="validate",capability="webapps",verdict="denied"} 1`,
		"postern_capability_leader 0")

	watcher := o.Serve(t, "--functions", "watch")
	watcher.Call(t, http.MethodPost, watcher.WebhookPath("validate"), "{}").Expect(t, http.StatusNotFound)
	awaitObject(t, o.apps, "shop", readyAt(1))
	_, err = o.apps.Patch(ctx, "shop", types.MergePatchType, []byte(`{"spec":{"image":"example.com/shop:2"}}`))
	must.Succeed(t, err)
	awaitObject(t, o.apps, "shop", readyAt(2))

	_, err = o.deployments.Patch(ctx, "shop", types.MergePatchType, []byte(`{"spec":{"replicas":0}}`))
	must.Succeed(t, err)
	awaitObject(t, o.deployments, "shop", func(d *appsv1.Deployment) bool {
		return *d.Spec.Replicas == 2 && d.Spec.Template.Spec.Containers[0].Image == "example.com/shop:2"
	})
	o.Run(t, "store", "list").Expect(t, 0, "image/", "webapps.schedules")

	must.Succeed(t, o.apps.Delete(ctx, "shop", kubeclient.DeleteOptions{}))
	awaitGone(t, o.apps, "shop")
	if items := o.Run(t, "store", "list", "webapps").Expect(t, 0, "report").Stdout; strings.Contains(items, "image/") {
		t.Errorf("the finalizer left %s", items)
	}
}

func (o webAppOperator) onLambda() {
	t := o.t
	lambda := o.Lambda(t)
	tick := func() string { return lambda.Invoke(t, map[string]string{"detail-type": "Scheduled Event"}) }
	o.createShop()
	if report := tick(); !strings.Contains(report, "webapps/report") || !strings.Contains(report, "webapps (1)") {
		t.Errorf("the first tick did %s", report)
	}
	lambda.Restart(t)
	sandboxtest.Eventually(t, func() error {
		report := tick()
		if app, err := o.apps.Get(t.Context(), "shop"); err != nil || !readyAt(1)(app) {
			return errors.Join(fmt.Errorf("not ready after %s", report), err)
		}
		return nil
	})
	must.Succeed(t, o.apps.Delete(t.Context(), "shop", kubeclient.DeleteOptions{}))
	o.Run(t, "tick").Expect(t, 0, "finalize") // the command does the same
	awaitGone(t, o.apps, "shop")
}

func TestCheckRunsCapabilitiesWithNoClusterAndHonoursExceptions(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Binary = harness.Build(t, "examples/operator")
	file := p.WriteFile(t, "shop.yaml", strings.Replace(string(readExample(t, "shop.yaml")), "shop:1", "shop:latest", 1))
	p.Run(t, "check", "-f", file).Expect(t, 1, "shop.yaml:6", "name a version, not latest")

	pod := p.WriteFile(t, "pod.yaml",
		"{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {hostPID: true, containers: [{name: a, image: a}]}}")
	p.Run(t, "check", "-f", pod).Expect(t, 1, "hostPID")
	p.Run(t, "check", "-f", pod, "--policies", "builtin:none").Expect(t, 0)
	p.Run(t, "check", "-f", file, "--policies", "builtin:none").Expect(t, 1, "name a version, not latest")

	for expires, code := range map[string]int{"2999-01-01": 0, "2001-01-01": 1} {
		p.WriteFile(t, "policies/exception.yaml", `{apiVersion: postern.dev/v1, kind: Exception, metadata: {name: shop},
  spec: {policies: [webapps], match: {names: [shop]}, reason: It is a demo., expires: "`+expires+`"}}`)
		p.Run(t, "check", "-f", file, "--policies", "builtin:baseline", "--policies", "policies").Expect(t, code)
	}
}
