package capabilities_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/kubeclient"
)

func TestSchedulesRunForEverOrSoManyTimes(t *testing.T) {
	t.Parallel()
	type s = capability.Schedule
	later := inMemory(t, capability.New("clock")).Now().Add(20 * time.Second)
	for name, tc := range map[string]struct {
		limit func(s) s
		want  string // the seconds at which it runs
	}{
		"for ever":      {func(s s) s { return s }, "0 10 20 30"},
		"twice":         {func(s s) s { return s.Times(2) }, "0 10"},
		"once, at once": {func(s s) s { return s.Times(1) }, "0"},
		"once, later":   {func(s s) s { return s.StartingAt(later).Times(1) }, "20"},
	} {
		seen, c := &journal{t: t}, capability.New("c")
		tc.limit(c.Every("job", 10*time.Second)).Run(func(_ context.Context, tick *capability.Tick) error {
			seen.add(tick.Now().Second())
			return nil
		})
		cluster := inMemory(t, c)
		must.Succeed(t, cluster.Advance(0))
		for range 7 {
			must.Succeed(t, cluster.Advance(5*time.Second))
		}
		if got := strings.Join(seen.all(), " "); got != tc.want {
			t.Errorf("%s: ran at %q, want %q", name, got, tc.want)
		}
	}
}

func TestEveryCallbackCanUseTheStoreAndNoValueIsLogged(t *testing.T) {
	in := newInstall(t)
	const key, value = "https://example.com/a b", "hunter2"
	seen, c := &journal{t: t}, in.capability()
	use := func(ctx context.Context, env capability.Env, as string) error {
		_, setErr := env.Store.Set(ctx, key, []byte(value), capability.Forever)
		item, getErr := env.Store.Get(ctx, key)
		env.Log.InfoContext(ctx, "read", "item", item)
		clearErr := env.Store.Clear(ctx)
		_, afterwards := env.Store.Get(ctx, key)
		seen.add(as, string(item.Value), errors.Is(afterwards, capability.ErrNotFound))
		return errors.Join(setErr, getErr, clearErr)
	}
	c.OnReady(func(ctx context.Context, env capability.Env) error { return use(ctx, env, "ready") })
	whenSettings(c).IsCreated().
		Mutate(func(ctx context.Context, req *configMapRequest) error { return use(ctx, req.Env, "mutate") }).
		Watch(func(ctx context.Context, change *configMapChange) error { return use(ctx, change.Env, "watch") })
	r := in.serving(in.Client, c)
	in.admitThrough(r)
	in.create("a")

	seen.expect("ready hunter2 true", "mutate hunter2 true", "watch hunter2 true")
	// The binding's place in the source stands where Pepr logs an alias.
	log := strings.Join(r.log.all(), "")
	if strings.Contains(log, value) || !strings.Contains(log, "binding=replica_test.go:") {
		t.Errorf("the log is %s", log)
	}
}

func TestTheOrderSaysWhichReconcilesWaitForOneThatIsSlow(t *testing.T) {
	t.Parallel()
	for order, overtaking := range map[capability.Order][]string{
		capability.ByObject:    {"neighbour", "stranger", "secret"},
		capability.ByNamespace: {"stranger", "secret"},
		capability.ByKind:      {"secret"},
		capability.Global:      nil,
	} {
		t.Run(string(order), func(t *testing.T) {
			in := newInstall(t)
			other := in.Namespace(t)
			seen, c, release := &journal{t: t}, in.capability(), make(chan struct{})
			c.LimitTo(other)
			c.OrderBy(order)
			for _, resource := range []kubeclient.Resource{kubeclient.ConfigMaps, kubeclient.Secrets} {
				capability.When[*unstructured.Unstructured](c).Of(resource).WithLabel("test", "*").IsCreated().
					Reconcile(func(ctx context.Context, change *capability.Change[*unstructured.Unstructured]) error {
						seen.add("reconciled", change.Object.GetName())
						if change.Object.GetName() == "slow" {
							select {
							case <-release:
							case <-ctx.Done():
							}
						}
						return nil
					}).
					Watch(func(_ context.Context, change *capability.Change[*unstructured.Unstructured]) error {
						seen.add("queued", change.Object.GetName())
						return nil
					})
			}
			in.serving(in.Client, c)
			in.create("slow")
			seen.await("reconciled slow")

			tested := map[string]string{"test": ""}
			in.create("neighbour")
			create(t, in.Client, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: other, Name: "stranger", Labels: tested}})
			create(t, in.Client, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: in.namespace, Name: "secret", Labels: tested}})
			all := []string{"neighbour", "stranger", "secret"}
			for _, name := range all {
				seen.await("queued " + name)
				if slices.Contains(overtaking, name) {
					seen.await("reconciled " + name)
				} else if slices.Contains(seen.all(), "reconciled "+name) {
					t.Errorf("%s did not wait", name)
				}
			}
			close(release)
			for _, name := range all {
				seen.await("reconciled " + name)
			}
		})
	}
}

func TestAReconcileCanDeleteEachObjectAsItComes(t *testing.T) {
	in := newInstall(t)
	c := in.capability()
	c.Needs(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"delete"}})
	whenSettings(c).IsCreatedOrUpdated().Reconcile(func(ctx context.Context, change *configMapChange) error {
		return kubeclient.For[*corev1.ConfigMap](change.Client, kubeclient.ConfigMaps).In(in.namespace).
			Delete(ctx, change.Object.Name, kubeclient.DeleteOptions{})
	})
	in.serving(in.confined(c), c)
	for n := range 20 {
		in.create(fmt.Sprint("load-", n))
	}
	for n := range 20 {
		awaitGone(t, in.configMaps(), fmt.Sprint("load-", n))
	}
}

func TestAWatchCanBringBackADeletedChildFromTheStore(t *testing.T) {
	t.Parallel()
	c := capability.New("c")
	whenConfigMaps(c).IsCreated().Watch(func(ctx context.Context, change *configMapChange) error {
		_, err := change.Store.Set(ctx, change.Object.Name, []byte(change.Object.Data["page"]), capability.Forever)
		return err
	})
	whenConfigMaps(c).IsDeleted().Watch(func(ctx context.Context, change *configMapChange) error {
		item, err := change.Store.Get(ctx, change.Object.Name)
		if err != nil {
			return err
		}
		again := configMap(change.Object.Namespace, change.Object.Name)
		again.Data = map[string]string{"page": string(item.Value)}
		return change.Apply(ctx, again)
	})
	cluster := inMemory(t, c)

	child := configMap("shop", "content")
	child.Data = map[string]string{"page": "hello"}
	must.Succeed(t, cluster.Create(child))
	first := child.UID
	must.Succeed(t, cluster.Delete(child))
	if child.UID == first || child.Data["page"] != "hello" {
		t.Errorf("after its deletion it is %v", child)
	}
}
