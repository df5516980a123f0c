package operator

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

func allow[T metav1.Object](context.Context, *capability.Request[T]) error { return nil }
func notice[T metav1.Object](context.Context, *capability.Change[T]) error { return nil }
func tick(context.Context, *capability.Tick) error                         { return nil }

func pods(c *capability.Capability) capability.Binding[*corev1.Pod] {
	return capability.When[*corev1.Pod](c)
}

func load(declare func(*capability.Capability)) (*Module, error) {
	c := capability.New("c")
	declare(c)
	return Load(Settings{Name: "m", IgnoredNamespaces: []string{"kube-*"}}, []*capability.Capability{c})
}

const widgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true}]}}`

func TestAnImpossibleDeclarationIsAnErrorAtStart(t *testing.T) {
	type c = capability.Capability
	widget := func(version, plural string, namespaced bool) func(*c) {
		return func(c *c) {
			c.Defines([]byte(widgetCRD))
			resource := kubeclient.Resource{Group: "example.com", Version: version, Kind: "Widget", Plural: plural, Namespaced: namespaced}
			capability.NewMirror[*unstructured.Unstructured](c).Of(resource)
		}
	}
	for want, declare := range map[string]func(*c){
		"module_test.go:29: the binding has no action": func(c *c) { pods(c).IsCreated() },
		"no action after InNamespace":                  func(c *c) { pods(c).IsCreated().Validate(allow).InNamespace("shop") },
		"no action after WithName":                     func(c *c) { b := pods(c).IsCreated(); b.WithName("web"); b.Validate(allow) },
		"no Reconcile after Owns": func(c *c) {
			pods(c).IsCreated().Reconcile(notice).Owns(kubeclient.Secrets).Finalize(notice)
		},
		"v1.Object is not a pointer": func(c *c) {
			capability.When[metav1.Object](c).Of(kubeclient.Pods).IsCreated().Validate(allow)
		},
		"names no event":            func(c *c) { pods(c).Validate(allow) },
		"callback is nil":           func(c *c) { pods(c).IsCreated().Validate(nil) },
		"can be mutated":            func(c *c) { pods(c).IsDeleted().Mutate(allow) },
		"has no deletion timestamp": func(c *c) { pods(c).IsCreated().WithDeletionTimestamp().Validate(allow) },
		"too late to add":           func(c *c) { pods(c).WithDeletionTimestamp().Finalize(notice) },
		"needs a Subresource":       func(c *c) { pods(c).IsConnectedTo().Validate(allow) },
		"cannot be watched":         func(c *c) { pods(c).Subresource("status").IsUpdated().Watch(notice) },
		"missing closing )":         func(c *c) { pods(c).IsCreated().WithNameRegex("(").Validate(allow) },
		"either WithName or":        func(c *c) { pods(c).IsCreated().WithName("a").WithNameRegex("b").Validate(allow) },
		`cannot be both "1" and "2"`: func(c *c) {
			pods(c).IsCreated().WithLabel("k", "1").WithLabel("k", "2").Validate(allow)
		},
		`annotation key "a b"`:          func(c *c) { pods(c).IsCreated().WithAnnotation("a b", "").Validate(allow) },
		"neither a namespace's name":    func(c *c) { pods(c).IsCreated().InNamespace("^shop$").Validate(allow) },
		"ignores namespace kube-system": func(c *c) { pods(c).IsCreated().InNamespace("kube-system").Validate(allow) },
		"ignores namespace m-store":     func(c *c) { pods(c).IsCreated().InNamespace("m-store").Validate(allow) },
		"outside the capability's own":  func(c *c) { c.LimitTo("a"); pods(c).IsCreated().InNamespace("b").Validate(allow) },
		"a Pod cannot own it":           func(c *c) { pods(c).IsCreated().Owns(kubeclient.Namespaces).Reconcile(notice) },
		"needs a Version":               func(c *c) { pods(c).Of(kubeclient.Resource{Kind: "Pod"}).IsCreated().Validate(allow) },
		"Node is cluster-scoped": func(c *c) {
			capability.When[*corev1.Node](c).IsCreated().InNamespace("a").Validate(allow)
		},
		"must use one version": func(c *c) {
			pods(c).Finalize(notice).Of(kubeclient.Resource{Version: "v2", Kind: "Pod", Plural: "pods", Namespaced: true}).Finalize(notice)
		},
		"needs a binding with Finalize":    func(c *c) { c.ReplacesFinalizer("pepr.dev/finalizer") },
		"not the name of another":          func(c *c) { c.ReplacesFinalizer("a b"); pods(c).Finalize(notice) },
		"ignores namespace m-system":       func(c *c) { pods(c).IsCreated().InNamespace("m-system").Validate(allow) },
		"watch: the module always ignores": func(c *c) { pods(c).IsCreated().InNamespace("m-store").Watch(notice) },
		"namespace b* is outside":          func(c *c) { c.LimitTo("a"); pods(c).IsCreated().InNamespace("b*").Validate(allow) },
		"does not say which kind":          func(c *c) { capability.When[*unstructured.Unstructured](c).IsCreated().Validate(allow) },
		"never sends": func(c *c) {
			capability.When[*admissionregistrationv1.MutatingWebhookConfiguration](c).IsCreated().Validate(allow)
		},
		"not reject, audit or ignore":    func(c *c) { c.OnError("deny") },
		"not kind, kindNs":               func(c *c) { c.OrderBy("name") },
		"the hook is nil":                func(c *c) { c.OnReady(nil) },
		"end it with Run":                func(c *c) { c.Every("s", time.Hour) },
		"at least a second":              func(c *c) { c.Every("s", time.Millisecond).Run(tick) },
		"two schedules":                  func(c *c) { c.Every("s", time.Hour).Run(tick); c.Cron("s", "@daily").Run(tick) },
		"not a named CustomResource":     func(c *c) { c.Defines([]byte("{apiVersion: v1, kind: Pod}")) },
		"no definition":                  func(c *c) { c.Defines(nil) },
		"is widgets in its definition":   widget("v1", "widgetz", true),
		"is Namespaced in its definitio": widget("v1", "widgets", false),
		"serves no version v2":           widget("v2", "widgets", true),
	} {
		if _, err := load(declare); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := load(widget("v1", "widgets", true)); err != nil {
		t.Error(err)
	}
}

func TestEveryFaultOfAModuleComesBackAtOnce(t *testing.T) {
	_, err := Load(Settings{Name: "m"}, []*capability.Capability{capability.New("a"), nil, capability.New("a"), capability.New("A.b")})
	const want = `capability 2 of the module is nil
capability "a": two capabilities have this name
capability "A.b": a name is at most 50 lower-case letters, digits and hyphens`
	if err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func describeRights(rights Rights) (lines []string) {
	for _, namespace := range slices.Sorted(maps.Keys(rights)) {
		for _, rule := range rights[namespace] {
			lines = append(lines, fmt.Sprint(namespace, " ", rule.Resources, rule.ResourceNames, rule.Verbs))
		}
	}
	return lines
}

func TestRightsAreDerivedFromTheBindings(t *testing.T) {
	m, err := load(func(c *capability.Capability) {
		c.LimitTo("shop")
		c.Needs(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get"}})
		capability.NewMirror[*corev1.Namespace](c)
		pods(c).IsCreated().Owns(kubeclient.Services).Reconcile(notice).Finalize(notice)
	})
	if err != nil || !m.NeedsWatcher() {
		t.Fatalf("the module needs no watcher, or: %v", err)
	}
	const store, mirror = "m-store [configmaps] [] [get list watch create update delete]", " [namespaces] [] [get list watch]"
	if diff := cmp.Diff([]string{mirror, store}, describeRights(m.AdmissionRights())); diff != "" {
		t.Errorf("admission: %s", diff)
	}
	if diff := cmp.Diff([]string{
		mirror, " [events] [] [create]", " [nodes] [] [get]",
		store, "m-store [leases] [] [create]", "m-store [leases] [watcher] [get update]",
		"shop [pods] [] [get list watch]", "shop [pods/status] [] [patch]", "shop [services] [] [get list watch create patch]",
		"shop [pods] [] [patch]",
	}, describeRights(m.WatcherRights())); diff != "" {
		t.Errorf("watcher: %s", diff)
	}
}

func TestLambdaRefusesASubscriptionAndNamesWhatItCannotServe(t *testing.T) {
	m, err := load(func(c *capability.Capability) {
		c.Subscribe("", func(context.Context, *capability.ItemChange) error { return nil })
		pods(c).IsCreated().Watch(notice).Reconcile(notice)
	})
	if err != nil {
		t.Fatal(err)
	}
	unserved, err := m.CheckLambda()
	if err == nil || !strings.Contains(err.Error(), "Subscribe cannot work on Lambda") || len(unserved) != 1 ||
		!strings.HasSuffix(unserved[0], "watch Pod") {
		t.Errorf("unserved %q, error %v", unserved, err)
	}
}
