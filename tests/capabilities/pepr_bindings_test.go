package capabilities_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"postern.dev/postern/capability"
	"postern.dev/postern/capability/capabilitytest"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/kubeclient"
)

// The tests in the files pepr_*_test.go hold Postern to docs/capabilities/from-pepr.md: what a Pepr module can do, a capability can.

type (
	configMapRequest = capability.Request[*corev1.ConfigMap]
	configMapBinding = capability.Binding[*corev1.ConfigMap]
)

func whenConfigMaps(c *capability.Capability) configMapBinding {
	return capability.When[*corev1.ConfigMap](c)
}

func configMap(namespace, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

func inMemory(t *testing.T, c *capability.Capability) *capabilitytest.Cluster {
	cluster := capabilitytest.NewCluster(c)
	t.Cleanup(cluster.Close)
	return cluster
}

type anyBinding = capability.Binding[*unstructured.Unstructured]

// actionsOf gives each action, with a callback that records the event that it was called for.
func actionsOf(seen *journal) map[string]func(anyBinding) anyBinding {
	admit := func(_ context.Context, req *capability.Request[*unstructured.Unstructured]) error {
		seen.add(strings.ToLower(string(req.Operation)))
		return nil
	}
	notify := func(_ context.Context, change *capability.Change[*unstructured.Unstructured]) error {
		seen.add(map[watch.EventType]string{watch.Added: "create", watch.Modified: "update", watch.Deleted: "delete"}[change.Type])
		return nil
	}
	return map[string]func(anyBinding) anyBinding{
		"Mutate":    func(b anyBinding) anyBinding { return b.Mutate(admit) },
		"Validate":  func(b anyBinding) anyBinding { return b.Validate(admit) },
		"Watch":     func(b anyBinding) anyBinding { return b.Watch(notify) },
		"Reconcile": func(b anyBinding) anyBinding { return b.Reconcile(notify) },
		"Finalize":  func(b anyBinding) anyBinding { return b.Finalize(notify) },
	}
}

// live creates, updates and deletes one object, which has another controller's finalizer if it lingers.
func live(t *testing.T, cluster *capabilitytest.Cluster, resource kubeclient.Resource, lingers bool) {
	t.Helper()
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(resource.GroupVersionKind())
	object.SetName("a")
	if lingers {
		object.SetFinalizers([]string{"example.com/other"})
	}
	must.Succeed(t, cluster.Create(object))
	capability.SetLabel(object, "edited", "yes")
	must.Succeed(t, cluster.Update(object))
	must.Succeed(t, cluster.Delete(object))
	if lingers {
		object.SetFinalizers(nil)
		must.Succeed(t, cluster.Update(object))
	}
}

func TestEachActionIsCalledForItsEventsOnAnyKind(t *testing.T) {
	t.Parallel()
	gadgets := kubeclient.Resource{Group: "example.com", Version: "v1", Kind: "Gadget", Plural: "gadgets", Namespaced: true}
	deleting := func(b anyBinding) anyBinding { return b.IsUpdated().WithDeletionTimestamp() }
	for name, tc := range map[string]struct {
		events  func(anyBinding) anyBinding
		actions string
		lingers bool
		want    string
	}{
		"created":                {anyBinding.IsCreated, "Mutate Validate Watch Reconcile", false, "create"},
		"updated":                {anyBinding.IsUpdated, "Mutate Validate Watch Reconcile", false, "update"},
		"created or updated":     {anyBinding.IsCreatedOrUpdated, "Mutate Validate Watch Reconcile", false, "create update"},
		"deleted":                {anyBinding.IsDeleted, "Validate Watch Reconcile Finalize", false, "delete"},
		"finalized after create": {anyBinding.IsCreated, "Finalize", false, "delete"},
		"finalized after update": {anyBinding.IsUpdated, "Finalize", false, "delete"},
		"waiting for finalizers": {deleting, "Mutate Validate Watch Reconcile", true, "update"},
		"never waiting":          {deleting, "Mutate Validate Watch Reconcile", false, ""},
	} {
		for action := range strings.FieldsSeq(tc.actions) {
			for _, resource := range []kubeclient.Resource{kubeclient.Secrets, gadgets} {
				seen, c := &journal{t: t}, capability.New("c")
				actionsOf(seen)[action](tc.events(capability.When[*unstructured.Unstructured](c).Of(resource)))
				live(t, inMemory(t, c), resource, tc.lingers)
				if got := strings.Join(seen.all(), " "); got != tc.want {
					t.Errorf("%s: %s on a %s was called for %q, want %q", name, action, resource.Kind, got, tc.want)
				}
			}
		}
	}
}

func TestFiltersPassTheSameObjectsAtAdmissionAndInAWatch(t *testing.T) {
	t.Parallel()
	type b = configMapBinding
	for name, tc := range map[string]struct {
		limit  string
		filter func(b) b
		want   string
	}{
		"no limit":                    {"", func(b b) b { return b }, "east-shop west-shop office"},
		"the capability's namespaces": {"east-shop office", func(b b) b { return b }, "east-shop office"},
		"one namespace":               {"", func(b b) b { return b.InNamespace("office") }, "office"},
		"one of the capability's":     {"east-shop office", func(b b) b { return b.InNamespace("office") }, "office"},
		"a namespace's beginning":     {"", func(b b) b { return b.InNamespace("west*") }, "west-shop"},
		"a namespace's end":           {"", func(b b) b { return b.InNamespace("*-shop") }, "east-shop west-shop"},
		"a pattern within a limit":    {"east-shop office", func(b b) b { return b.InNamespace("*-shop") }, "east-shop"},
		"a name":                      {"", func(b b) b { return b.WithName("office") }, "office"},
		"a name's beginning":          {"", func(b b) b { return b.WithNameRegex("^(east|off)") }, "east-shop office"},
		"a namespace and a name":      {"", func(b b) b { return b.InNamespace("*-shop").WithNameRegex("^(west|off)") }, "west-shop"},
		"a label's key":               {"", func(b b) b { return b.WithLabel("site", "*") }, "east-shop west-shop office"},
		"a label's value":             {"", func(b b) b { return b.WithLabel("site", "office") }, "office"},
		"an annotation":               {"", func(b b) b { return b.WithAnnotation("site", "west-shop") }, "west-shop"},
	} {
		watched, c := &journal{t: t}, capability.New("c")
		c.LimitTo(strings.Fields(tc.limit)...)
		tc.filter(whenConfigMaps(c).IsCreated()).Mutate(func(_ context.Context, req *configMapRequest) error {
			capability.SetLabel(req.Object, "mutated", "yes")
			return nil
		}).Watch(func(_ context.Context, change *configMapChange) error {
			watched.add(change.Object.Name)
			return nil
		})
		cluster := inMemory(t, c)

		var mutated []string
		for _, site := range []string{"east-shop", "west-shop", "office"} {
			object := configMap(site, site)
			object.Labels, object.Annotations = map[string]string{"site": site}, map[string]string{"site": site}
			must.Succeed(t, cluster.Create(object))
			if object.Labels["mutated"] != "" {
				mutated = append(mutated, site)
			}
		}
		if want := strings.Fields(tc.want); !slices.Equal(mutated, want) || !slices.Equal(watched.all(), want) {
			t.Errorf("%s: mutated %q and watched %q, want %q", name, mutated, watched.all(), want)
		}
	}
}

func TestAVerdictComesWithItsStatusAndWarnings(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		mutates  bool
		warnings []string
		err      error
		code     int
	}{
		"approved":               {},
		"approved with warnings": {warnings: []string{"one", "two"}},
		"denied":                 {err: capability.Deny("no"), code: 400},
		"denied with warnings":   {warnings: []string{"one", "two"}, err: &capability.Denial{Message: "no", Code: 422}, code: 422},
		"a mutator that fails":   {mutates: true, err: errors.New("no"), code: 500},
	} {
		c := capability.New("c")
		action := configMapBinding.Validate
		if tc.mutates {
			action = configMapBinding.Mutate
		}
		action(whenConfigMaps(c).IsCreated(), func(_ context.Context, req *configMapRequest) error {
			for _, warning := range tc.warnings {
				req.Warn("%s", warning)
			}
			return tc.err
		})
		cluster := inMemory(t, c)

		denial := new(capability.Denial)
		if err := cluster.Create(configMap("shop", "a")); err != nil && !errors.As(err, &denial) {
			t.Fatal(err)
		}
		warned := strings.ReplaceAll(strings.Join(cluster.Warnings, " "), "[c] ", "")
		if denial.Code != tc.code || warned != strings.Join(tc.warnings, " ") {
			t.Errorf("%s: got status %d and the warnings %q", name, denial.Code, cluster.Warnings)
		}
	}
}

func TestHooksRunAroundBothPhasesWhicheverHasBindings(t *testing.T) {
	t.Parallel()
	for action, want := range map[string]string{"Mutate": "before create after before after", "Validate": "before after before create after"} {
		seen, c := &journal{t: t}, capability.New("c")
		actionsOf(seen)[action](capability.When[*unstructured.Unstructured](c).Of(kubeclient.Secrets).IsCreated())
		options := admission.Options{Capabilities: offline(t, operator.Settings{Name: "m"}, c).Policies()}
		operator.AddHooks(&options, capability.Hooks{
			Before: func(context.Context, capability.Review) error { seen.add("before"); return nil },
			After:  func(context.Context, capability.Review, capability.Verdict) { seen.add("after") },
		})
		objects := []map[string]any{objectOf(t, "{apiVersion: v1, kind: Secret, metadata: {name: a}}")}
		must.Get(must.Get(admission.New(options))(t).Check(t.Context(), objects, admission.CheckOptions{}))(t)
		if got := strings.Join(seen.all(), " "); got != want {
			t.Errorf("with %s: got %q, want %q", action, got, want)
		}
	}
}

func TestMutatorsEditLabelsUsersAndSecrets(t *testing.T) {
	t.Parallel()
	c := capability.New("c")
	c.LimitTo("shop")
	capability.When[*corev1.Namespace](c).IsCreated().Mutate(func(_ context.Context, req *capability.Request[*corev1.Namespace]) error {
		capability.RemoveLabel(req.Object, "temporary")
		return nil
	})
	capability.When[*corev1.Secret](c).IsCreated().Mutate(func(_ context.Context, req *capability.Request[*corev1.Secret]) error {
		req.Object.Data["note"] = append(req.Object.Data["note"], " by "+req.User.Username...)
		return nil
	})
	cluster := inMemory(t, c)

	for name, want := range map[string]int{"shop": 0, "office": 1} {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"temporary": ""}}}
		must.Succeed(t, cluster.Create(namespace))
		if len(namespace.Labels) != want {
			t.Errorf("%s has the labels %v", name, namespace.Labels)
		}
	}
	secret := &corev1.Secret{ObjectMeta: configMap("shop", "a").ObjectMeta, Data: map[string][]byte{"note": []byte("made"), "key": {0xff, 0}}}
	must.Succeed(t, cluster.Create(secret))
	if got := fmt.Sprintf("%q", secret.Data); got != `map["key":"\xff\x00" "note":"made by tester"]` {
		t.Errorf("the Secret has %s", got)
	}
}
