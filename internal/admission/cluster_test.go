package admission

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

// lister denies with the names of one kind's objects in the request's namespace.
func lister(kind string) string {
	return policy("p", "", `deny contains concat(",", {name | data.inventory.namespace[input.request.namespace].v1.`+kind+`[name]})`)
}

func write(t *testing.T, client *kubeclient.Client, namespace string, object fields) (fields, error) {
	t.Helper()
	u := &unstructured.Unstructured{Object: object}
	resource, err := client.Resolve(t.Context(), u.GroupVersionKind())
	must.Succeed(t, err)
	collection := kubeclient.For[*unstructured.Unstructured](client, resource)
	if resource.Namespaced {
		collection = collection.In(namespace)
	}
	if u, err = collection.Create(t.Context(), u); err != nil {
		return nil, err
	}
	return u.Object, nil
}

func writeNamed(t *testing.T, client *kubeclient.Client, namespace, kind, name string) {
	t.Helper()
	_, err := write(t, client, namespace, fields{"apiVersion": "v1", "kind": kind, "metadata": fields{"name": name}})
	must.Succeed(t, err)
}

func TestWatchesKeepTheInventoryFresh(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	// Were anything read live, it would be kept for an hour.
	watched := &inventory.Watched{Live: &inventory.Live{Kube: cluster.Client, MaxAge: time.Hour}}
	e := newEvaluator(t, Options{Cluster: watched}, lister("LimitRange"),
		policy("q", "match: {namespaceSelector: {matchLabels: {fresh: yes-it-is}}}", `warn contains "fresh"`))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		_ = watched.Run(ctx, func(ctx context.Context) []policies.Need { return Reads(e.Bindings(ctx)) })
	})
	defer running.Wait()
	defer stop()

	namespace := cluster.Namespace(t, map[string]string{"fresh": "yes-it-is"})
	await := func(names string) {
		t.Helper()
		sandboxtest.Eventually(t, func() error {
			got := verdict(t, e, policies.Validate, create(t, pod(t, "", ""), "namespace", namespace))
			if got != "403 [p] "+names+"; warning [q] fresh" {
				return errors.New(got)
			}
			return watched.Err()
		})
	}
	await("")
	writeNamed(t, cluster.Client, namespace, "LimitRange", "a")
	writeNamed(t, cluster.Client, namespace, "LimitRange", "b")
	await("a,b")
	limitRanges := kubeclient.Resource{Version: "v1", Kind: "LimitRange", Plural: "limitranges", Namespaced: true}
	inNamespace := kubeclient.For[*unstructured.Unstructured](cluster.Client, limitRanges).In(namespace)
	must.Succeed(t, inNamespace.Delete(t.Context(), "a", kubeclient.DeleteOptions{}))
	await("b")

	// With its watch stopped, the mirror is as far behind as it can be.
	stop()
	running.Wait()
	late, err := watched.Namespace(t.Context(), cluster.Namespace(t))
	if late == nil || err != nil {
		t.Errorf("a namespace that the mirror lacks must be read live: got %v, %v", late, err)
	}
}

func TestInventoryIsSharedUpToItsAgeButSecretsAreNot(t *testing.T) {
	t.Parallel()
	cluster, redis, now := sandboxtest.Shared(t), sandboxtest.Redis(t), time.Now()
	shared, err := cache.Open(cache.Options{URL: redis.URL, Module: "postern"})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, shared.Close()) })
	namespace := cluster.Namespace(t)
	coldStart := func(kind string, maxAge time.Duration) string {
		live := &inventory.Live{Kube: cluster.Client, MaxAge: maxAge, Cache: shared, Now: func() time.Time { return now }}
		return verdict(t, newEvaluator(t, Options{Cluster: live}, lister(kind)), policies.Validate,
			create(t, pod(t, "", ""), "namespace", namespace))
	}
	writeNamed(t, cluster.Client, namespace, "LimitRange", "a")
	expect(t, "first", coldStart("LimitRange", time.Hour), "403 [p] a")
	writeNamed(t, cluster.Client, namespace, "LimitRange", "b")
	expect(t, "within the age", coldStart("LimitRange", time.Hour), "403 [p] a")
	expect(t, "with no age", coldStart("LimitRange", 0), "403 [p] a,b")
	now = now.Add(time.Hour)
	expect(t, "past the age", coldStart("LimitRange", time.Hour), "403 [p] a,b")

	redis.Flush(t)
	writeNamed(t, cluster.Client, namespace, "Secret", "s")
	expect(t, "secrets", coldStart("Secret", time.Hour), "403 [p] s")
	expect(t, "keys in Redis", redis.Client(t).DBSize(t.Context()).Val(), 0)
}

func TestInventoryThatCannotBeReadIsAnError(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	powerless := cluster.As(t, cluster.Token(t, cluster.Namespace(t), "default"))
	for kind, want := range map[string]string{"Service": "forbidden", "Unheard": "the cluster does not serve v1/Unheard"} {
		e := newEvaluator(t, Options{Cluster: &inventory.Watched{Live: &inventory.Live{Kube: powerless.Client}}}, lister(kind))
		got := verdict(t, e, policies.Validate, create(t, pod(t, "", "")))
		if !strings.HasPrefix(got, "500 [p] error: read the inventory") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s", kind, got)
		}
	}
}
