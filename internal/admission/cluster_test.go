package admission

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
	watched := &Watched{Live: &Live{Kube: cluster.Client, MaxAge: time.Hour}}
	e := newEvaluator(t, Options{Cluster: watched}, lister("LimitRange"), policy("q", "match: {namespaceSelector: {matchLabels: {fresh: yes-it-is}}}", `warn contains "fresh"`))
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
			if got := verdict(t, e, Validate, create(t, pod(t, "", ""), "namespace", namespace)); got != "403 [p] "+names+"; warning [q] fresh" {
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
	must.Succeed(t, kubeclient.For[*unstructured.Unstructured](cluster.Client, limitRanges).In(namespace).Delete(t.Context(), "a", kubeclient.DeleteOptions{}))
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
		live := &Live{Kube: cluster.Client, MaxAge: maxAge, Cache: shared, Now: func() time.Time { return now }}
		return verdict(t, newEvaluator(t, Options{Cluster: live}, lister(kind)), Validate, create(t, pod(t, "", ""), "namespace", namespace))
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
		e := newEvaluator(t, Options{Cluster: &Watched{Live: &Live{Kube: powerless.Client}}}, lister(kind))
		if got := verdict(t, e, Validate, create(t, pod(t, "", ""))); !strings.HasPrefix(got, "500 [p] error: read the inventory") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s", kind, got)
		}
	}
}

const sparseTemplate = `{metadata: {labels: {a: b}}, spec: {hostNetwork: true,
    volumes: [{name: a}, {name: b, configMap: {name: c}}, {name: c, hostPath: {path: /x}}],
    initContainers: [{name: a, image: "example.com:5000/a"}, {name: b, image: "b:latest", env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]}],
    containers: [{name: c, image: "c:1", ports: [{containerPort: 80}], resources: {limits: {cpu: 0.5, memory: 1024Mi}}, livenessProbe: {httpGet: {port: 80}}}]}}`

func TestDefaultsAreTheAPIServers(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	namespace := cluster.Namespace(t)
	template := sparseTemplate
	job := strings.Replace(template, "hostNetwork", "restartPolicy: Never, hostNetwork", 1)
	workload := "spec: {selector: {matchLabels: {a: b}}, template: " + template + "}"
	for kind, rest := range map[string]string{
		"v1 Pod":                                   template[strings.Index(template, "spec:") : len(template)-1],
		"apps/v1 Deployment":                       workload,
		"apps/v1 StatefulSet":                      workload,
		"apps/v1 DaemonSet":                        workload,
		"apps/v1 ReplicaSet":                       workload,
		"batch/v1 Job":                             "spec: {template: " + job + "}",
		"batch/v1 CronJob":                         "spec: {schedule: '@daily', jobTemplate: {spec: {template: " + job + "}}}",
		"v1 Service":                               "spec: {type: LoadBalancer, ports: [{port: 80}]}",
		"v1 Secret":                                "stringData: {a: é}",
		"v1 PersistentVolumeClaim":                 "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
		"networking.k8s.io/v1 NetworkPolicy":       "spec: {egress: [{ports: [{port: 53}]}]}",
		"rbac.authorization.k8s.io/v1 RoleBinding": "roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: u}]",
	} {
		apiVersion, kind, _ := strings.Cut(kind, " ")
		given := object(t, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: x}, %s}", apiVersion, kind, rest))
		ours := kinds{}.asCreated(given, namespace)
		theirs, err := write(t, cluster.Client.DryRun(), namespace, given)
		must.Succeed(t, err)
		expectSubset(t, kind, ours, theirs)
		if kind == "Deployment" || kind == "Secret" {
			delete(theirs, "metadata")
			delete(theirs, "status")
			expectSubset(t, kind+", the other way", theirs, ours)
		}
	}
}

func expectSubset(t *testing.T, path string, part, whole any) {
	t.Helper()
	switch part := part.(type) {
	case fields:
		object, _ := whole.(fields)
		for name, member := range part {
			expectSubset(t, path+"."+name, member, object[name])
		}
	case []any:
		items, _ := whole.([]any)
		for i, item := range part {
			expectSubset(t, fmt.Sprintf("%s[%d]", path, i), item, append(items, make([]any, len(part))...)[i])
		}
	default:
		expect(t, path, part, whole)
	}
}
