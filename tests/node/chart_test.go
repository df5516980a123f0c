package node_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/source/chartrepo/chartrepotest"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness/realnode"
)

func TestAChartKeepsItsDataAndItsLoginAcrossThreePushes(t *testing.T) {
	t.Parallel()
	node := realnode.Shared(t)
	charts := chartrepotest.New(t)
	dependency := must.Get(os.ReadFile("testdata/redis/templates/redis.yaml"))(t)
	charts.Publish("redis", "1.0.0", map[string]string{"templates/redis.yaml": string(dependency)})

	s := node.Site(t, "blueprints: {store: {helm: {repositories: ['"+charts.OCI+"'], values: {migration: '{{ postern.migration }}'}}}}")
	must.Succeed(t, os.CopyFS(filepath.Join(s.Dir, "store"), os.DirFS("testdata/store")))
	s.WriteFile(t, "store/Chart.yaml",
		"{apiVersion: v2, name: store, version: 1.0.0, dependencies: [{name: redis, version: 1.x, repository: '"+charts.OCI+"'}]}")
	postern := s.With("PATH", filepath.Dir(sandboxtest.Program(t, programs.Helm)))

	var database *redis.Client
	for _, push := range []struct {
		sha, migration string
		exit           int
		history        string
	}{
		{"a", "RPUSH history first", 0, "first seed1"},
		{"b", "NO SUCH COMMAND", 1, "first seed1"},
		{"c", "RPUSH history third", 0, "first seed1 third"},
	} {
		var store environment
		postern.Run(t, "provision", "--blueprint", "store", "-f", "store", "--key", string(s.Module), "--sha", push.sha,
			"--var", "migration="+push.migration, "--wait", "-o", "json").Expect(t, push.exit).Decode(t, &store)

		if database == nil {
			node.LogOnFailure(t, store.Namespace)
			secret := must.Get(kubeclient.For[*corev1.Secret](node.Client, kubeclient.Secrets).In(store.Namespace).Get(t.Context(), "redis"))(t)
			database = redis.NewClient(&redis.Options{
				Addr: node.ServiceAddress(t, store.Namespace, "redis"), Password: string(secret.Data["password"]),
			})
			t.Cleanup(func() { _ = database.Close() })
		}
		history := must.Get(database.LRange(t.Context(), "history", 0, -1).Result())(t)
		if got := strings.Join(history, " "); got != push.history {
			t.Fatalf("after push %s the database has %q, want %q", push.sha, got, push.history)
		}
	}
}
