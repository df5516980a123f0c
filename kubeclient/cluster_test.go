package kubeclient_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// ok unwraps a call that has to succeed: ok(maps.Get(ctx, "a"))(t).
func ok[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func configMap(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"from": "test"}},
		Data:       map[string]string{"key": value},
	}
}

func realMaps(t *testing.T) (*kubeclient.Client, string, kubeclient.Collection[*corev1.ConfigMap]) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	namespace := cluster.Namespace(t)
	return cluster.Client, namespace, kubeclient.For[*corev1.ConfigMap](cluster.Client, kubeclient.ConfigMaps).In(namespace)
}

func TestRefusalsAreApimachinerysErrors(t *testing.T) {
	_, _, maps := realMaps(t)
	ctx := t.Context()
	stale := ok(maps.Create(ctx, configMap("a", "1")))(t)
	ok(maps.Patch(ctx, "a", types.MergePatchType, []byte(`{"data":{"key":"2"}}`)))(t)

	_, missing := maps.Get(ctx, "b")
	_, twice := maps.Create(ctx, configMap("a", "3"))
	_, outdated := maps.Update(ctx, stale)
	_, badName := maps.Create(ctx, configMap("A B", ""))
	_, unknownField := maps.Strict().Patch(ctx, "a", types.MergePatchType, []byte(`{"dta":{}}`))
	for name, holds := range map[string]bool{
		"not found":      apierrors.IsNotFound(missing),
		"already exists": apierrors.IsAlreadyExists(twice),
		"stale update":   apierrors.IsConflict(outdated),
		"invalid":        apierrors.IsInvalid(badName),
		"strict":         apierrors.IsInvalid(unknownField),
		"another uid":    apierrors.IsConflict(maps.Delete(ctx, "a", kubeclient.DeleteOptions{UID: "other"})),
		"stale delete":   apierrors.IsConflict(maps.Delete(ctx, "a", kubeclient.DeleteOptions{ResourceVersion: stale.ResourceVersion})),
		"the right uid":  maps.Delete(ctx, "a", kubeclient.DeleteOptions{UID: stale.UID}) == nil,
	} {
		if !holds {
			t.Errorf("%s: not the expected outcome", name)
		}
	}
}

func TestApplyTakesWhatWasReadAndConflictsUnlessForced(t *testing.T) {
	_, _, maps := realMaps(t)
	ctx := t.Context()
	read := ok(maps.Apply(ctx, configMap("a", "1"), kubeclient.ApplyOptions{FieldManager: "first"}))(t)
	read.Data["key"] = "2"

	second := kubeclient.ApplyOptions{FieldManager: "second"}
	if _, err := maps.Apply(ctx, read, second); !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		t.Errorf("got %v, want a field manager conflict", err)
	}
	if forced := ok(maps.Apply(ctx, read, kubeclient.ApplyOptions{FieldManager: "second", Force: true}))(t); forced.Data["key"] != "2" {
		t.Errorf("data is %v after a forced apply", forced.Data)
	}
	if len(read.ManagedFields) == 0 {
		t.Error("Apply changed the caller's object")
	}
}

func TestDryRunStoresNothing(t *testing.T) {
	client, namespace, maps := realMaps(t)
	ctx := t.Context()
	before := ok(maps.Create(ctx, configMap("a", "1")))(t)

	dry := kubeclient.For[*corev1.ConfigMap](client.DryRun(), kubeclient.ConfigMaps).In(namespace)
	ok(dry.Create(ctx, configMap("b", "1")))(t)
	ok(dry.Update(ctx, configMap("a", "2")))(t)
	ok(dry.Apply(ctx, configMap("c", "1"), kubeclient.ApplyOptions{FieldManager: "test"}))(t)
	ok(dry.Patch(ctx, "a", types.MergePatchType, []byte(`{"data":null}`)))(t)
	if err := dry.Delete(ctx, "a", kubeclient.DeleteOptions{UID: before.UID}); err != nil {
		t.Fatal(err)
	}
	after := ok(maps.Collect(ctx, kubeclient.ListOptions{LabelSelector: "from=test"}))(t)
	if diff := cmp.Diff([]*corev1.ConfigMap{before}, after); diff != "" {
		t.Error(diff)
	}
}

func TestListsArePagedAndTheirItemsKnowTheirKind(t *testing.T) {
	client, namespace, maps := realMaps(t)
	var want []string
	for i := range 5 {
		ok(maps.Create(t.Context(), configMap(fmt.Sprint("m", i), "")))(t)
		want = append(want, fmt.Sprint("v1 ConfigMap m", i))
	}
	options := kubeclient.ListOptions{LabelSelector: "from=test", Limit: 2}
	if page := ok(maps.List(t.Context(), options))(t); len(page.Items) != 2 || page.Continue == "" {
		t.Errorf("the first page has %d items and token %q", len(page.Items), page.Continue)
	}

	var raw, partial []string
	whole := kubeclient.For[*unstructured.Unstructured](client, kubeclient.ConfigMaps).In(namespace)
	for object, err := range whole.All(t.Context(), options) {
		object = ok(object, err)(t)
		raw = append(raw, fmt.Sprint(object.GetAPIVersion(), " ", object.GetKind(), " ", object.GetName()))
	}
	metadataOnly := kubeclient.For[*metav1.PartialObjectMetadata](client, kubeclient.ConfigMaps).In(namespace)
	for _, object := range ok(metadataOnly.Collect(t.Context(), options))(t) {
		partial = append(partial, fmt.Sprint(object.APIVersion, " ", object.Kind, " ", object.Name))
	}
	if !slices.Equal(raw, want) || !slices.Equal(partial, want) {
		t.Errorf("got %v and %v, want %v", raw, partial, want)
	}
}

func TestWatchGoesOnFromAList(t *testing.T) {
	_, _, maps := realMaps(t)
	ctx := t.Context()
	page := ok(maps.List(ctx, kubeclient.ListOptions{}))(t)
	ok(maps.Create(ctx, configMap("a", "1")))(t)
	ok(maps.Update(ctx, configMap("a", "2")))(t)
	if err := maps.Delete(ctx, "a", kubeclient.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	var got []string
	for event, err := range maps.Watch(ctx, kubeclient.WatchOptions{LabelSelector: "from=test", ResourceVersion: page.ResourceVersion}) {
		if ok(event, err)(t).Type == "BOOKMARK" {
			continue
		}
		got = append(got, fmt.Sprint(event.Type, " ", event.Object.Data["key"]))
		if len(got) == 3 {
			break
		}
	}
	if want := []string{"ADDED 1", "MODIFIED 2", "DELETED 2"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDiscoveryOfARealCluster(t *testing.T) {
	t.Parallel()
	client := sandboxtest.Shared(t).Client
	discovery := ok(client.Discover(t.Context()))(t)
	for _, want := range []kubeclient.Resource{
		kubeclient.Namespaces, kubeclient.Pods, kubeclient.Services, kubeclient.ConfigMaps, kubeclient.Secrets,
		kubeclient.ServiceAccounts, kubeclient.Events, kubeclient.Deployments, kubeclient.Leases,
	} {
		if got := ok(client.Resolve(t.Context(), want.GroupVersionKind()))(t); got != want {
			t.Errorf("resolved %v, want %v", got, want)
		}
		if !slices.ContainsFunc(discovery.Resources, func(s kubeclient.Served) bool { return s.Resource == want && s.Preferred }) {
			t.Errorf("Discover lacks %v", want)
		}
	}
	for _, kind := range []schema.GroupVersionKind{
		{Group: "apps", Version: "v1", Kind: "Scale"}, // only a subresource
		{Group: "nowhere.example.com", Version: "v1", Kind: "Thing"},
		{Group: "..", Version: "v1", Kind: "Pod"},
	} {
		if _, err := client.Resolve(t.Context(), kind); !kubeclient.IsUnknownKind(err) {
			t.Errorf("%v: got %v, want an unknown kind", kind, err)
		}
	}
}
