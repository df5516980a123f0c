package preview_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/load"
)

var baseline = sync.OnceValues(func() (*admission.Evaluator, error) {
	loader, err := load.New(context.Background(), load.Options{})
	if err != nil {
		return nil, err
	}
	return admission.New(admission.Options{Policies: loader.Current})
})

// A fixture is a module of its own on the shared cluster, with a manager that
// talks through a tap and a clock that can be put forward.
type fixture struct {
	*preview.Manager
	t       *testing.T
	cluster *sandboxtest.Cluster
	module  naming.Module
	tap     *apiproxy.Proxy
	options preview.Options
	ahead   *atomic.Int64
}

func newFixture(t *testing.T, bp blueprint.Blueprint, configure ...func(*preview.Options)) *fixture {
	t.Helper()
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	f := &fixture{t: t, cluster: cluster, module: cluster.Module(t), ahead: new(atomic.Int64)}
	evaluator := must.Get(baseline())(t)
	bp.Namespace = string(f.module) + "-{{ postern.id }}"
	f.options = preview.Options{
		Module: f.module, Blueprints: map[string]blueprint.Blueprint{"": bp}, ReadyTimeout: 30 * time.Minute,
		Policies: func(context.Context, string) (*admission.Evaluator, policies.Cluster, error) {
			return evaluator, nil, nil
		},
		Now: func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) },
	}
	for _, change := range configure {
		change(&f.options)
	}
	return f.as(cluster)
}

// as gives another process of the same module, with its own tap and the given identity.
func (f *fixture) as(cluster *sandboxtest.Cluster) *fixture {
	other := *f
	other.tap = apiproxy.New(f.t, cluster.Client)
	o := &other.options
	o.Home = other.tap.Cluster.Client
	o.Cluster = func(context.Context, string) (*kubeclient.Client, error) { return o.Home, nil }
	o.Stacks = stack.NewRegistry(stack.Options{
		Module: o.Module, Home: o.Home, Cluster: o.Cluster, Grant: o.Grant, Timeout: time.Minute, Now: o.Now,
	})
	other.Manager = preview.NewManager(*o)
	return &other
}

// interruptedBy gives another process, which calls meanwhile between rendering a plan and checking it. An error ends the request.
func (f *fixture) interruptedBy(meanwhile func() error) *fixture {
	other := *f
	other.options.Policies = func(ctx context.Context, cluster string) (*admission.Evaluator, policies.Cluster, error) {
		if err := meanwhile(); err != nil {
			return nil, nil, err
		}
		return f.options.Policies(ctx, cluster)
	}
	return other.as(f.cluster)
}

func (f *fixture) advanceClock(d time.Duration) { f.ahead.Add(int64(d)) }

func push(pr int, sha string, manifests ...string) preview.Request {
	files := map[string]string{"app.yaml": strings.Join(manifests, "\n---\n")}
	return preview.Request{Repo: "acme/shop", PR: pr, SHA: sha, Upload: source.Upload{Files: files}}
}

func (f *fixture) provision(request preview.Request) preview.Environment {
	f.t.Helper()
	return must.Get(f.Provision(f.t.Context(), request))(f.t)
}

func (f *fixture) status(id string) preview.Environment {
	f.t.Helper()
	return must.Get(f.Status(f.t.Context(), id))(f.t)
}

func (f *fixture) teardown(id string) preview.Environment {
	f.t.Helper()
	return must.Get(f.Teardown(f.t.Context(), id))(f.t)
}

// tick gives a line for each action.
func (f *fixture) tick() string {
	f.t.Helper()
	var lines []string
	for _, action := range must.Get(f.Tick(f.t.Context()))(f.t) {
		line := action.Subject + ": " + action.Action
		if action.Error != "" {
			line += ": " + action.Error
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// await resumes an environment until it has the status, and each text in its reason.
func (f *fixture) await(id string, status preview.Status, texts ...string) (e preview.Environment) {
	f.t.Helper()
	sandboxtest.Eventually(f.t, func() (err error) {
		if e, err = f.Resume(f.t.Context(), id); err != nil {
			return err
		}
		return differs(e, status, texts...)
	})
	return e
}

func differs(e preview.Environment, status preview.Status, texts ...string) error {
	for _, text := range append(texts, "") {
		if e.Status != status || !strings.Contains(e.Reason, text) {
			return fmt.Errorf("%s is %s (%s), want %s with %q", e.ID, e.Status, e.Reason, status, texts)
		}
	}
	return nil
}

func (f *fixture) expect(e preview.Environment, status preview.Status, texts ...string) preview.Environment {
	f.t.Helper()
	return must.Get(e, differs(e, status, texts...))(f.t)
}

func (f *fixture) refuses(request preview.Request, kind fault.Kind, texts ...string) {
	f.t.Helper()
	_ = f.refusal(request, kind, texts...)
}

// refusal is refuses for a test that looks further into the error.
func (f *fixture) refusal(request preview.Request, kind fault.Kind, texts ...string) error {
	f.t.Helper()
	_, err := f.Provision(f.t.Context(), request)
	expectFault(f.t, err, kind, texts...)
	return err
}

func expectFault(t *testing.T, err error, kind fault.Kind, texts ...string) {
	t.Helper()
	for _, text := range append(texts, "") {
		if fault.KindOf(err) != kind || !strings.Contains(err.Error(), text) {
			t.Fatalf("got %v (%s), want an error of kind %s with %q", err, fault.KindOf(err), kind, texts)
		}
	}
}

// objects are those of a type such as "apps/v1/Deployment", as the administrator sees them.
func (f *fixture) objects(namespace, kind string) kubeclient.Collection[*unstructured.Unstructured] {
	f.t.Helper()
	cut := strings.LastIndex(kind, "/")
	resource := must.Get(f.cluster.Client.Resolve(f.t.Context(), schema.FromAPIVersionAndKind(kind[:cut], kind[cut+1:])))(f.t)
	return kubeclient.For[*unstructured.Unstructured](f.cluster.Client, resource).In(namespace)
}

// get gives nil for an object that is not there.
func (f *fixture) get(namespace, kind, name string) *unstructured.Unstructured {
	f.t.Helper()
	object, err := f.objects(namespace, kind).Get(f.t.Context(), name)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return must.Get(object, err)(f.t)
}

// field gives the text of a field such as "spec.replicas", or "" if the object or the field is missing.
func (f *fixture) field(namespace, kind, name, path string) string {
	f.t.Helper()
	if object := f.get(namespace, kind, name); object != nil {
		if value, found, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...); found {
			return fmt.Sprint(value)
		}
	}
	return ""
}

func (f *fixture) expectField(namespace, kind, name, path, want string) {
	f.t.Helper()
	if got := f.field(namespace, kind, name, path); got != want {
		f.t.Fatalf("%s/%s has %s = %q, want %q", kind, name, path, got, want)
	}
}

func (f *fixture) create(namespace, manifest string) {
	f.t.Helper()
	object := must.Get(document.Objects("test.yaml", []byte(manifest)))(f.t)[0].Object()
	must.Get(f.objects(namespace, object.GetAPIVersion()+"/"+object.GetKind()).Create(f.t.Context(), object))(f.t)
}

func (f *fixture) patch(namespace, kind, name, patch string) {
	f.t.Helper()
	must.Get(f.objects(namespace, kind).Patch(f.t.Context(), name, types.MergePatchType, []byte(patch)))(f.t)
}

func (f *fixture) remove(namespace, kind, name string) {
	f.t.Helper()
	must.Get(0, f.objects(namespace, kind).Delete(f.t.Context(), name, kubeclient.DeleteOptions{}))(f.t)
}

// removeAfter deletes a cluster-scoped object once the test has ended.
func (f *fixture) removeAfter(kind, name string) {
	objects := f.objects("", kind)
	sandboxtest.Cleanup(f.t, func(ctx context.Context) error { return objects.Delete(ctx, name, kubeclient.DeleteOptions{}) })
}

// stored lists the names of the module's records and chunks that start with the prefix.
func (f *fixture) stored(prefix string) (names []string) {
	f.t.Helper()
	for _, secret := range must.Get(f.objects(f.module.SystemNamespace(), secrets).Collect(f.t.Context(), kubeclient.ListOptions{}))(f.t) {
		if strings.HasPrefix(secret.GetName(), prefix) {
			names = append(names, secret.GetName())
		}
	}
	return names
}

func (f *fixture) expectNoWrites() {
	f.t.Helper()
	if writes := f.tap.TakeWrites(); len(writes) > 0 {
		f.t.Fatalf("unexpected writes: %v", writes)
	}
}
