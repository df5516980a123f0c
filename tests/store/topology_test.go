package store_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

func portOf(server *sandboxtest.RedisServer) string {
	_, port, _ := net.SplitHostPort(server.Addr)
	return port
}

func awaitText(t *testing.T, want string, ask func(context.Context) (string, error)) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		if got, err := ask(t.Context()); err != nil || !strings.Contains(got, want) {
			return fmt.Errorf("no %q in %q (%v)", want, got, err) //nolint:errorlint // err may be nil
		}
		return nil
	})
}

func awaitReplication(t *testing.T, server *sandboxtest.RedisServer, want string) {
	t.Helper()
	client := server.Client(t)
	awaitText(t, want, func(ctx context.Context) (string, error) { return client.Info(ctx, "replication").Result() })
}

func startSentinel(t *testing.T, master *sandboxtest.RedisServer) string {
	t.Helper()
	port, file := sandboxtest.FreePort(t), filepath.Join(t.TempDir(), "sentinel.conf")
	must.Succeed(t, os.WriteFile(file, fmt.Appendf(nil, `bind 127.0.0.1
port %d
sentinel monitor main 127.0.0.1 %s 1
sentinel down-after-milliseconds main 1000
sentinel failover-timeout main 2000
`, port, portOf(master)), 0o600))
	process, err := child.Start(exec.Command(sandboxtest.Program(t, programs.Redis), file, "--sentinel"))
	must.Succeed(t, err)
	t.Cleanup(process.Kill)
	must.Succeed(t, process.Await(t.Context(), loopback.Listening(port)))

	sentinel := redis.NewSentinelClient(&redis.Options{Addr: loopback.Address(port)})
	defer func() { _ = sentinel.Close() }()
	awaitText(t, "master-link-status:ok", func(ctx context.Context) (string, error) {
		replicas, err := sentinel.Replicas(ctx, "main").Result()
		return fmt.Sprint(replicas), err
	})
	return loopback.Address(port)
}

// startSentinelSet gives a master and its standby, and the URL of the Sentinel that watches them.
func startSentinelSet(t *testing.T) (url string, master, standby *sandboxtest.RedisServer) {
	t.Helper()
	master = sandboxtest.RealRedis(t, "--repl-diskless-sync-delay", "0")
	standby = sandboxtest.RealRedis(t, "--replicaof", "127.0.0.1", portOf(master))
	awaitReplication(t, standby, "master_link_status:up")
	return "redis+sentinel://" + startSentinel(t, master) + "?master=main", master, standby
}

func TestRedisFailedOverBySentinel(t *testing.T) {
	t.Parallel()
	url, master, standby := startSentinelSet(t)
	// A frozen master is the hard case: its connections stay open.
	endure(t, url, outage{
		begin: signal(t, master, syscall.SIGSTOP),
		end:   func() { awaitReplication(t, standby, "role:master") },
	})
}

// startCluster gives three masters, and a fourth node that replicates the first.
func startCluster(t *testing.T) []*sandboxtest.RedisServer {
	t.Helper()
	const masters, slots = 3, 16384
	ctx := t.Context()
	var nodes []*sandboxtest.RedisServer
	for i := range masters + 1 {
		bus := strconv.Itoa(sandboxtest.FreePort(t))
		node := sandboxtest.RealRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1",
			"--cluster-node-timeout", "1000", "--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1")
		if i < masters {
			must.Succeed(t, node.Client(t).ClusterAddSlotsRange(ctx, i*slots/masters, (i+1)*slots/masters-1).Err())
			must.Succeed(t, node.Client(t).Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		}
		for _, earlier := range nodes {
			must.Succeed(t, earlier.Client(t).Do(ctx, "cluster", "meet", "127.0.0.1", portOf(node), bus).Err())
		}
		nodes = append(nodes, node)
	}
	first, standby := nodes[0].Client(t).ClusterMyID(ctx).Val(), nodes[masters].Client(t)
	sandboxtest.Eventually(t, func() error { return standby.ClusterReplicate(ctx, first).Err() })
	awaitReplication(t, nodes[masters], "master_link_status:up")
	for _, node := range nodes {
		client := node.Client(t)
		awaitText(t, "cluster_state:ok", func(ctx context.Context) (string, error) { return client.ClusterInfo(ctx).Result() })
		awaitText(t, "slave "+first, func(ctx context.Context) (string, error) { return client.ClusterNodes(ctx).Result() })
	}
	return nodes
}

func TestRedisClusterLosesAShardsMaster(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t)
	endure(t, "redis+cluster://"+nodes[0].Addr+"?addr="+nodes[1].Addr, outage{
		begin: signal(t, nodes[0], syscall.SIGSTOP),
		end:   func() { awaitReplication(t, nodes[3], "role:master") },
	})
}
