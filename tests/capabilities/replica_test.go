// Package capabilities_test runs capabilities on a real apiserver: in this
// process where a test must look inside, and else as the built examples.
package capabilities_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

type configMapChange = capability.Change[*corev1.ConfigMap]

// An install is a module whose capabilities act in one namespace.
type install struct {
	*sandboxtest.Cluster
	t         *testing.T
	name      naming.Module
	namespace string
}

func newInstall(t *testing.T) install {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	name := cluster.Module(t)
	return install{Cluster: cluster, t: t, name: name, namespace: cluster.Namespace(t, name.Labels())}
}

func (i install) capability() *capability.Capability {
	c := capability.New("c")
	c.LimitTo(i.namespace)
	return c
}

// whenSettings binds to the test's own ConfigMaps, leaving out the one that the cluster adds.
func whenSettings(c *capability.Capability) capability.Binding[*corev1.ConfigMap] {
	return capability.When[*corev1.ConfigMap](c).WithLabel("test", "*")
}

func (i install) configMaps() kubeclient.Collection[*corev1.ConfigMap] {
	return kubeclient.For[*corev1.ConfigMap](i.Client, kubeclient.ConfigMaps).In(i.namespace)
}

func (i install) create(name string) {
	i.t.Helper()
	create(i.t, i.Client, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: i.namespace, Name: name,
		Labels: map[string]string{"test": ""}}})
}

func (i install) patch(name, patch string) {
	i.t.Helper()
	_, err := i.configMaps().Patch(i.t.Context(), name, types.MergePatchType, []byte(patch))
	must.Succeed(i.t, err)
}

func (i install) delete(name string) {
	i.t.Helper()
	must.Succeed(i.t, i.configMaps().Delete(i.t.Context(), name, kubeclient.DeleteOptions{}))
}

func (i install) load(c *capability.Capability) *operator.Module {
	i.t.Helper()
	declared, err := operator.Load(operator.Settings{Name: i.name}, []*capability.Capability{c})
	must.Succeed(i.t, err)
	return declared
}

// confined gives a client that has the derived rights of a watcher, and no others.
func (i install) confined(c *capability.Capability) *kubeclient.Client {
	t, name := i.t, string(i.name)
	create(t, i.Client, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: i.name.StoreNamespace(), Labels: i.name.Labels()}})
	create(t, i.Client, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: i.namespace, Name: name}})
	rights := i.load(c).WatcherRights()
	for _, namespace := range []string{i.namespace, i.name.StoreNamespace()} {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
		create(t, i.Client, &rbacv1.Role{ObjectMeta: meta, Rules: slices.Concat(rights[namespace], rights[""])})
		create(t, i.Client, &rbacv1.RoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: i.namespace, Name: name}},
		})
	}
	return i.As(t, i.Token(t, i.namespace, name)).Client
}

type replica struct {
	*operator.Operator
	metrics *prometheus.Registry
	log     *journal
	stop    func()
}

// frozen is a replica that runs nothing between calls, as on Lambda.
func (i install) frozen(client *kubeclient.Client, c *capability.Capability) *replica {
	i.t.Helper()
	r := &replica{metrics: prometheus.NewRegistry(), log: &journal{t: i.t}}
	var err error
	r.Operator, err = operator.New(i.load(c), operator.Options{
		Client: client, Metrics: r.metrics, Log: slog.New(slog.NewTextHandler(r.log, nil)),
		LeaseDuration: 4 * time.Second, IdleTimeout: time.Second, Tolerance: time.Second,
	})
	must.Succeed(i.t, err)
	return r
}

// serving is a replica as serve runs it.
func (i install) serving(client *kubeclient.Client, c *capability.Capability) *replica {
	i.t.Helper()
	r := i.frozen(client, c)
	ctx, cancel := context.WithCancel(i.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = r.Run(ctx) })
	running.Go(func() { _ = r.Lead(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	i.t.Cleanup(func() {
		r.stop()
		if i.t.Failed() {
			i.t.Log(strings.Join(r.log.all(), ""))
		}
	})
	return r
}

// A journal is what callbacks, or a log, have written.
type journal struct {
	t       *testing.T
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(parts ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, strings.TrimSuffix(fmt.Sprintln(parts...), "\n"))
}

func (j *journal) Write(line []byte) (int, error) {
	j.add(string(line))
	return len(line), nil
}

func (j *journal) all() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// await waits for an entry that holds the text.
func (j *journal) await(text string) {
	j.t.Helper()
	sandboxtest.Eventually(j.t, func() error {
		if entries := j.all(); !slices.ContainsFunc(entries, func(entry string) bool { return strings.Contains(entry, text) }) {
			return fmt.Errorf("no %q in %q", text, entries)
		}
		return nil
	})
}

// expect waits for the last entry, and wants exactly these.
func (j *journal) expect(want ...string) {
	j.t.Helper()
	j.await(want[len(want)-1])
	if got := j.all(); !slices.Equal(got, want) {
		j.t.Fatalf("got %q, want %q", got, want)
	}
}

func tryCreate[T metav1.Object](ctx context.Context, client *kubeclient.Client, object T) (T, error) {
	resource, _ := binding.ResourceOf(object)
	return kubeclient.For[T](client, resource).Create(ctx, object)
}

func create[T metav1.Object](t *testing.T, client *kubeclient.Client, object T) T {
	t.Helper()
	created, err := tryCreate(t.Context(), client, object)
	must.Succeed(t, err)
	return created
}

func awaitObject[T metav1.Object](t *testing.T, collection kubeclient.Collection[T], name string, wanted func(T) bool) (object T) {
	t.Helper()
	sandboxtest.Eventually(t, func() (err error) {
		object, err = collection.Get(t.Context(), name)
		if err == nil && !wanted(object) {
			err = fmt.Errorf("%s is not yet as wanted: %v", name, object)
		}
		return err
	})
	return object
}

func awaitGone[T metav1.Object](t *testing.T, collection kubeclient.Collection[T], name string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		if _, err := collection.Get(t.Context(), name); !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s is still there", name)
		}
		return nil
	})
}
