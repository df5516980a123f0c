package capabilities_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/kubeclient"
)

func held(object *corev1.ConfigMap) bool { return len(object.Finalizers) > 0 }

func TestReconcileRetriesAndFollowsWhatItOwnsWithOnlyTheDerivedRights(t *testing.T) {
	in := newInstall(t)
	var calls atomic.Int32
	c := in.capability()
	whenSettings(c).IsCreatedOrUpdated().Owns(kubeclient.Secrets).
		Reconcile(func(ctx context.Context, change *configMapChange) error {
			if !held(change.Object) {
				t.Error("reconciled before the finalizer was on")
			}
			switch calls.Add(1) {
			case 1, 2:
				return errors.New("boom")
			case 3:
				panic("boom")
			}
			meta := metav1.ObjectMeta{Namespace: in.namespace, Name: "copy", OwnerReferences: capability.OwnedBy(change.Object)}
			return change.Apply(ctx, &corev1.Secret{ObjectMeta: meta, StringData: change.Object.Data})
		}).
		Finalize(func(ctx context.Context, change *configMapChange) error {
			return change.Event(ctx, change.Object, corev1.EventTypeNormal, "Retired", strings.Repeat("日", 1000))
		})
	in.serving(in.confined(c), c)
	secrets := kubeclient.For[*corev1.Secret](in.Client, kubeclient.Secrets).In(in.namespace)

	in.create("source")
	in.patch("source", `{"data":{"k":"v"}}`)
	first := awaitObject(t, secrets, "copy", func(s *corev1.Secret) bool { return string(s.Data["k"]) == "v" })
	must.Succeed(t, secrets.Delete(t.Context(), "copy", kubeclient.DeleteOptions{}))
	awaitObject(t, secrets, "copy", func(s *corev1.Secret) bool { return s.UID != first.UID })

	in.delete("source")
	awaitGone(t, in.configMaps(), "source")
	events, err := kubeclient.For[*corev1.Event](in.Client, kubeclient.Events).In(in.namespace).
		Collect(t.Context(), kubeclient.ListOptions{FieldSelector: "reason=Retired"})
	if err != nil || len(events) != 1 || events[0].InvolvedObject.Kind != "ConfigMap" || events[0].Message != strings.Repeat("日", 341) {
		t.Errorf("the events are %v: %v", events, err)
	}
}

func TestAFinalizerOutlastsFailuresDowntimeAndALostLabel(t *testing.T) {
	in := newInstall(t)
	var mayPass atomic.Bool
	seen, c := &journal{t: t}, in.capability()
	whenSettings(c).Finalize(func(_ context.Context, change *configMapChange) error {
		if !mayPass.Load() {
			seen.add("failed", len(seen.all()))
			return errors.New("boom")
		}
		return nil
	})
	first := in.serving(in.Client, c)
	in.create("settings")
	ours := awaitObject(t, in.configMaps(), "settings", held).Finalizers[0]
	first.stop()

	in.patch("settings", `{"metadata":{"labels":null,"finalizers":["`+ours+`","example.com/other"]}}`)
	in.delete("settings")
	in.serving(in.Client, c)
	seen.await("failed 1")
	awaitObject(t, in.configMaps(), "settings", func(object *corev1.ConfigMap) bool { return slices.Contains(object.Finalizers, ours) })

	mayPass.Store(true)
	awaitObject(t, in.configMaps(), "settings", func(object *corev1.ConfigMap) bool {
		return slices.Equal(object.Finalizers, []string{"example.com/other"})
	})
	in.patch("settings", `{"metadata":{"finalizers":null}}`)
}

func TestAFinalizerThatAWebhookRefusesWith409IsAFailureAndNotARace(t *testing.T) {
	in := newInstall(t)
	c, proxy := in.capability(), apiproxy.New(t, in.Client)
	whenSettings(c).Finalize(func(context.Context, *configMapChange) error { return nil })
	var patches atomic.Int32
	proxy.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		if r.Method == http.MethodPatch && patches.Add(1) < 5 {
			http.Error(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","message":"the host is taken","code":409}`, http.StatusConflict)
		} else {
			apiserver.ServeHTTP(w, r)
		}
	})
	in.create("settings")
	actions, err := in.frozen(proxy.Client, c).Reconcile(t.Context())
	if !strings.Contains(fmt.Sprint(actions), "write its finalizers: the host is taken") || patches.Load() != 1 {
		t.Errorf("after %d patches the tick did %v: %v", patches.Load(), actions, err)
	}
}

func TestReconcileIsToldOfADeletionAndOfWhatChangedBeforeItStarted(t *testing.T) {
	in := newInstall(t)
	seen, c := &journal{t: t}, in.capability()
	whenSettings(c).IsUpdated().IsDeleted().Reconcile(func(_ context.Context, change *configMapChange) error {
		seen.add(change.Type, change.Object.Name)
		return nil
	})
	in.create("before")
	in.serving(in.Client, c)
	seen.await("before")
	in.create("after")
	in.delete("after")
	seen.expect("ADDED before", "DELETED after")
}

func TestATickListsAndReconcilesUnlessAWatcherDoes(t *testing.T) {
	in := newInstall(t)
	c := in.capability()
	whenSettings(c).IsCreatedOrUpdated().
		Reconcile(func(_ context.Context, change *configMapChange) error {
			if change.Object.Name == "broken" {
				return errors.New("boom")
			}
			return nil
		}).
		Finalize(func(context.Context, *configMapChange) error { return nil })
	expectTick := func(want string) {
		t.Helper()
		actions, err := in.frozen(in.Client, c).Reconcile(t.Context())
		var done []string
		for _, action := range actions {
			done = append(done, fmt.Sprintf("{%s %s %v}", action.Subject, action.Action, action.Cause))
		}
		if got := fmt.Sprint(done); err != nil || got != want {
			t.Errorf("the tick did %s (%v), want %s", got, err, want)
		}
	}
	in.create("broken")
	in.create("sound")
	expectTick("[{ConfigMap/" + in.namespace + "/broken reconcile boom} {configmaps (1) reconcile <nil>} {configmaps (2) finalize <nil>}]")
	in.delete("broken")
	in.delete("sound")
	expectTick("[{configmaps (2) finalize <nil>}]")
	awaitGone(t, in.configMaps(), "sound")

	in.serving(in.Client, in.watching(&journal{t: t}, "a")).log.await("lease acquired")
	in.create("late")
	expectTick("[]")
}
