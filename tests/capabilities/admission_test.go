package capabilities_test

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

// admitThrough has the apiserver call a replica, by the webhook rules derived from its bindings.
func (i install) admitThrough(r *replica) { i.admitWith(admission.Options{Capabilities: r.Policies()}) }

func (i install) admitWith(options admission.Options) {
	t := i.t
	evaluator, err := admission.New(options)
	must.Succeed(t, err)
	routes := http.NewServeMux()
	routes.HandleFunc("/v1/{phase}", func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err == nil {
			body, err = evaluator.Answer(request.Context(), policies.Phase(request.PathValue("phase")), body)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	})
	server := httptest.NewTLSServer(routes)
	t.Cleanup(server.Close)
	validate := webhook.For(evaluator.Bindings(t.Context()), policies.Validate)
	mutate := webhook.For(evaluator.Bindings(t.Context()), policies.Mutate)
	if len(validate.Rules) > 0 && validate.SideEffects != registrationv1.SideEffectClassNoneOnDryRun {
		t.Errorf("the webhook declares the side effects %s", validate.SideEffects)
	}
	for _, rules := range [][]registrationv1.RuleWithOperations{mutate.Rules, validate.Rules} {
		for i := range rules { // the cluster is shared, and a namespace selector does not narrow other scopes
			rules[i].Scope = new(registrationv1.NamespacedScope)
		}
	}
	registration := webhook.External{
		Name: string(i.name), Module: i.name, URL: server.URL, Mutate: mutate.Rules, Validate: validate.Rules, FailurePolicy: registrationv1.Fail,
		CABundle:          pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: i.namespace}},
	}
	sandboxtest.Cleanup(t, func(ctx context.Context) error { return registration.Remove(ctx, i.Client) })
	must.Succeed(t, registration.Apply(t.Context(), i.Client))
}

func expectRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if !apierrors.IsBadRequest(err) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a 400 with %q", err, text)
	}
}

func (i install) pod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: i.namespace, Name: name, Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "example.com/web:1"}}},
	}
}

func TestDebuggingScalingAndExecAreJudged(t *testing.T) {
	in := newInstall(t)
	ctx, c := t.Context(), in.capability()
	capability.When[*corev1.Pod](c).IsCreatedOrUpdated().Validate(func(_ context.Context, req *capability.Request[*corev1.Pod]) error {
		for _, container := range capability.Containers(&req.Object.Spec) {
			if container.Stdin {
				return capability.Deny("%s is interactive", container.Name)
			}
		}
		return nil
	})
	capability.When[*autoscalingv1.Scale](c).Of(kubeclient.Deployments).Subresource("scale").IsUpdated().
		Validate(func(_ context.Context, req *capability.Request[*autoscalingv1.Scale]) error {
			return capability.Deny("not from %d to %d", req.OldObject.Spec.Replicas, req.Object.Spec.Replicas)
		})
	capability.When[*unstructured.Unstructured](c).Of(kubeclient.Pods).Subresource("exec").IsConnectedTo().
		Validate(func(_ context.Context, req *capability.Request[*unstructured.Unstructured]) error {
			return capability.Deny("no %v in %s", req.Object.Object["command"], req.Name)
		})
	in.admitThrough(in.frozen(in.Client, c))

	pod := create(t, in.Client, in.pod("web"))
	_, err := kubeclient.For[*corev1.Pod](in.Client, kubeclient.Pods).In(in.namespace).Sub("ephemeralcontainers").
		Patch(ctx, "web", types.MergePatchType,
			[]byte(`{"spec":{"ephemeralContainers":[{"name":"debugger","image":"example.com/shell:1","stdin":true}]}}`))
	expectRefusal(t, err, "[c] debugger is interactive")

	create(t, in.Client, &appsv1.Deployment{ObjectMeta: in.pod("app").ObjectMeta, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: in.pod("app").Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: in.pod("app").Labels}, Spec: in.pod("app").Spec},
	}})
	_, err = kubeclient.For[*autoscalingv1.Scale](in.Client, kubeclient.Deployments).In(in.namespace).Sub("scale").
		Patch(ctx, "app", types.MergePatchType, []byte(`{"spec":{"replicas":9}}`))
	expectRefusal(t, err, "[c] not from 0 to 9")

	exec, err := kubeclient.Pods.Path(in.namespace, pod.Name, "exec")
	must.Succeed(t, err)
	response, err := in.Client.Do(ctx,
		kubeclient.Request{Method: http.MethodPost, Path: exec, Query: map[string][]string{"command": {"sh"}, "stdout": {"true"}}})
	must.Succeed(t, err)
	defer response.Body.Close()
	expectRefusal(t, kubeclient.ErrorFrom(response), "[c] no [sh] in web")
}

func TestADryRunGetsTheSameVerdictAndWritesNothing(t *testing.T) {
	in := newInstall(t)
	ctx, c := t.Context(), in.capability()
	capability.When[*corev1.Pod](c).IsCreated().Validate(func(ctx context.Context, req *capability.Request[*corev1.Pod]) error {
		if _, err := req.Store.Create(ctx, "only", nil, capability.Forever); errors.Is(err, capability.ErrConflict) {
			return capability.Deny("one is enough")
		} else if err != nil {
			return err
		}
		return req.Apply(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: "trace"}})
	})
	in.admitThrough(in.frozen(in.Client, c))

	create(t, in.Client.DryRun(), in.pod("a"))
	_, traceErr := in.configMaps().Get(ctx, "trace")
	_, storeErr := kubeclient.For[*corev1.Namespace](in.Client, kubeclient.Namespaces).Get(ctx, in.name.StoreNamespace())
	if !apierrors.IsNotFound(traceErr) || !apierrors.IsNotFound(storeErr) {
		t.Errorf("the dry run left something: %v, %v", traceErr, storeErr)
	}

	create(t, in.Client, in.pod("a"))
	_, err := in.configMaps().Get(ctx, "trace")
	must.Succeed(t, err)
	for _, client := range []*kubeclient.Client{in.Client.DryRun(), in.Client} {
		_, err := tryCreate(ctx, client, in.pod("b"))
		expectRefusal(t, err, "[c] one is enough")
	}
}

func TestAMirrorIsFilledBeforeReadyAndAMissIsALiveRead(t *testing.T) {
	in := newInstall(t)
	ctx, c, proxy := t.Context(), in.capability(), apiproxy.New(t, in.Client)
	exemptions := capability.NewMirror[*corev1.ConfigMap](c).InNamespace(in.namespace)
	capability.When[*corev1.Pod](c).IsCreated().Validate(func(ctx context.Context, req *capability.Request[*corev1.Pod]) error {
		_, err := exemptions.Get(ctx, req.Namespace, req.Name)
		if !apierrors.IsNotFound(err) {
			return err
		}
		all, err := exemptions.List(ctx, "")
		if err != nil {
			return err
		}
		return capability.Deny("the first exemption is %s", all[0].Name)
	})
	in.create("early")
	proxy.Inject(apiproxy.Drop)
	r := in.serving(proxy.Client, c)
	r.log.await("list_failed")
	if r.Ready(ctx) == nil {
		t.Error("ready with an empty mirror")
	}

	// From here on the watch hears nothing, so the mirror holds only what it listed.
	proxy.Inject(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if path.Base(request.URL.Path) == "early" {
			t.Error("a hit went to the apiserver")
		}
		onWatches(silence)(w, request, apiserver)
	})
	sandboxtest.Eventually(t, func() error { return r.Ready(ctx) })
	in.admitThrough(r)
	in.create("a-late")
	create(t, in.Client.DryRun(), in.pod("early"))
	create(t, in.Client.DryRun(), in.pod("a-late"))
	_, err := tryCreate(ctx, in.Client, in.pod("none"))
	expectRefusal(t, err, "the first exemption is early")
}
