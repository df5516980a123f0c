package capabilities_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/kubeclient"
)

// recording is a callback that writes what it was called for.
func recording(seen *journal, as string) func(context.Context, *configMapChange) error {
	return func(_ context.Context, change *configMapChange) error {
		seen.add(as, change.Object.Name)
		return nil
	}
}

// createAndDelete makes objects that live no longer than they must.
func (i install) createAndDelete(count int) (names []string) {
	for n := range count {
		name := fmt.Sprintf("brief-%02d", n)
		i.create(name)
		i.delete(name)
		names = append(names, name)
	}
	return names
}

func TestEveryShortLivedObjectIsWatchedAndThenFinalized(t *testing.T) {
	in := newInstall(t)
	seen, c := &journal{t: t}, in.capability()
	whenSettings(c).IsCreated().Watch(func(ctx context.Context, change *configMapChange) error {
		time.Sleep(30 * time.Millisecond) // so that the deletions overtake it
		return recording(seen, "watch")(ctx, change)
	}).Finalize(recording(seen, "finalize"))
	watcher := in.serving(in.confined(c), c)
	in.admitThrough(watcher)

	for _, name := range in.createAndDelete(30) {
		awaitGone(t, in.configMaps(), name)
		calls := seen.all()
		if watched := slices.Index(calls, "watch "+name); watched < 0 || watched > slices.Index(calls, "finalize "+name) {
			t.Fatalf("%s was not watched and then finalized: %q", name, calls)
		}
	}
}

func TestATickFinalizesWhatCameAndWentSinceTheLast(t *testing.T) {
	in := newInstall(t)
	seen, c := &journal{t: t}, in.capability()
	whenSettings(c).Finalize(recording(seen, "finalize"))
	lambda := in.frozen(in.Client, c)
	in.admitThrough(lambda)
	in.createAndDelete(1)

	must.Get(lambda.Reconcile(t.Context()))(t)
	seen.expect("finalize brief-00")
	awaitGone(t, in.configMaps(), "brief-00")
}

func TestWithoutAdmissionNoCallbackSeesWhatFinalizeWillNot(t *testing.T) {
	in := newInstall(t)
	seen, c := &journal{t: t}, in.capability()
	whenSettings(c).IsCreated().IsDeleted().
		Watch(recording(seen, "watch")).Reconcile(recording(seen, "reconcile")).Finalize(recording(seen, "finalize"))
	in.serving(in.Client, c)
	in.create("first")
	seen.await("watch first")

	names := in.createAndDelete(30)
	in.create("last")
	seen.await("watch last")
	for _, name := range names {
		awaitGone(t, in.configMaps(), name)
		if calls := seen.all(); slices.Contains(calls, "watch "+name) || slices.Contains(calls, "reconcile "+name) {
			seen.await("finalize " + name)
		}
	}
	for _, name := range []string{"first", "last"} {
		in.delete(name)
		awaitGone(t, in.configMaps(), name)
	}
}

func TestAnEventInAFinalizerDoesNotHoldUpANamespacesDeletion(t *testing.T) {
	in := newInstall(t)
	c := in.capability()
	whenSettings(c).Finalize(func(ctx context.Context, change *configMapChange) error {
		return change.Event(ctx, change.Object, corev1.EventTypeNormal, "Retired", "gone")
	})
	watcher := in.serving(in.Client, c)
	in.create("settings")
	awaitObject(t, in.configMaps(), "settings", held)

	namespaces := kubeclient.For[*corev1.Namespace](in.Client, kubeclient.Namespaces)
	must.Succeed(t, namespaces.Delete(t.Context(), in.namespace, kubeclient.DeleteOptions{}))
	awaitGone(t, in.configMaps(), "settings")
	watcher.log.await("event not recorded")
}

func TestSeveralFinalizeBindingsShareOneFinalizer(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		name, created, deleted string // its name, and its labels at each time
		want                   []string
	}{
		"only the one that passes":           {"app", "database=", "database=", []string{"database app"}},
		"all that pass, in order":            {"app", "database=,queue=", "database=,queue=", []string{"database app", "queue app"}},
		"one that passes by name":            {"legacy", "", "", []string{"legacy legacy"}},
		"with no label left, all that could": {"app", "queue=", "", []string{"database app", "queue app"}},
		"none, if none ever passed":          {"app", "", "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			seen, c := &journal{t: t}, capability.New("c")
			whenConfigMaps(c).WithLabel("database", "*").Finalize(recording(seen, "database"))
			whenConfigMaps(c).WithLabel("queue", "*").Finalize(recording(seen, "queue"))
			whenConfigMaps(c).WithName("legacy").Finalize(recording(seen, "legacy"))
			cluster := inMemory(t, c)

			object := configMap("shop", tc.name)
			object.Labels = must.Get(labels.ConvertSelectorToLabelsMap(tc.created))(t)
			must.Succeed(t, cluster.Create(object))
			if len(object.Finalizers) != min(len(tc.want), 1) {
				t.Errorf("the finalizers are %q", object.Finalizers)
			}
			object.Labels = must.Get(labels.ConvertSelectorToLabelsMap(tc.deleted))(t)
			must.Succeed(t, cluster.Update(object))
			must.Succeed(t, cluster.Delete(object))
			if err := cluster.Get(object); !apierrors.IsNotFound(err) || !slices.Equal(seen.all(), tc.want) {
				t.Errorf("called %q, want %q; getting the object gave %v", seen.all(), tc.want, err)
			}
		})
	}
}

func TestAFormerFinalizerIsLeftOnWhatNoBindingPasses(t *testing.T) {
	t.Parallel()
	seen, c := &journal{t: t}, capability.New("c")
	c.ReplacesFinalizer(peprFinalizer)
	whenConfigMaps(c).WithName("ours").Finalize(recording(seen, "finalize"))
	cluster := inMemory(t, c)

	theirs := configMap("shop", "theirs")
	theirs.Finalizers = []string{peprFinalizer}
	must.Succeed(t, cluster.Create(theirs))
	must.Succeed(t, cluster.Delete(theirs))
	must.Succeed(t, cluster.Get(theirs))
	if !slices.Equal(theirs.Finalizers, []string{peprFinalizer}) || len(seen.all()) > 0 {
		t.Errorf("it has %q, after the calls %q", theirs.Finalizers, seen.all())
	}
}

func TestNoWatchSeesAnObjectThatLostItsLabelBeforeItGotTheFinalizer(t *testing.T) {
	t.Parallel()
	seen, c := &journal{t: t}, capability.New("c")
	whenSettings(c).IsCreated().Watch(recording(seen, "watch")).Finalize(recording(seen, "finalize"))
	cluster := inMemory(t, c)

	unadmitted := kubeclient.For[*corev1.ConfigMap](cluster.Client(), kubeclient.ConfigMaps).In("shop")
	for _, name := range []string{"kept", "relabelled"} {
		object := configMap("shop", name)
		object.Labels = map[string]string{"test": ""}
		must.Get(unadmitted.Create(t.Context(), object))(t)
	}
	must.Get(unadmitted.Patch(t.Context(), "relabelled", types.MergePatchType, []byte(`{"metadata": {"labels": null}}`)))(t)

	must.Succeed(t, cluster.Advance(0))
	seen.expect("watch kept")
}

func TestAReconcileOfAnotherVersionComesAfterTheFinalizerToo(t *testing.T) {
	t.Parallel()
	seen, c := &journal{t: t}, capability.New("c")
	later := kubeclient.ConfigMaps
	later.Version = "v2"
	capability.When[*unstructured.Unstructured](c).Of(later).
		Finalize(func(context.Context, *capability.Change[*unstructured.Unstructured]) error { return nil })
	whenConfigMaps(c).IsCreated().Reconcile(func(_ context.Context, change *configMapChange) error {
		seen.add("held:", held(change.Object))
		return nil
	})
	cluster := inMemory(t, c)

	create(t, cluster.Client(), configMap("shop", "unadmitted"))
	must.Succeed(t, cluster.Create(configMap("shop", "admitted")))
	seen.expect("held: true", "held: true")
}
