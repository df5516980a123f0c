package store_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/tests/harness"
)

// expectEveryKeyKept uses enough keys to reach every shard of a Cluster.
func expectEveryKeyKept(t *testing.T, options cache.Options) {
	t.Helper()
	c := must.Get(cache.Open(options))(t)
	defer func() { _ = c.Close() }()
	for i := range 30 {
		key := fmt.Sprint("status:", i)
		sandboxtest.Eventually(t, func() error { // a busy machine can make Redis miss its deadline
			c.Set(t.Context(), key, []byte("value"), time.Minute)
			if got, _ := c.Get(t.Context(), key); string(got) != "value" {
				return fmt.Errorf("%s was not cached: %w", key, c.Check(t.Context()))
			}
			return nil
		})
	}
}

// expectDoctor runs postern doctor until it prints the text.
func expectDoctor(t *testing.T, text string, flags ...string) {
	t.Helper()
	p := harness.New(t).With("POSTERN_FUNCTIONS", "validate,doctor")
	sandboxtest.Eventually(t, func() error {
		if result := p.Run(t, append([]string{"doctor"}, flags...)...); !strings.Contains(result.String(), text) {
			return fmt.Errorf("want %q, got %s", text, result)
		}
		return nil
	})
}

// tlsArguments give a server a second port, for TLS.
func tlsArguments(certificate loopback.Certificate, port int) []string {
	return []string{
		"--tls-port", strconv.Itoa(port), "--tls-auth-clients", "no",
		"--tls-cert-file", certificate.CertFile, "--tls-key-file", certificate.KeyFile, "--tls-ca-cert-file", certificate.CertFile,
	}
}

func TestRedisOverTLSWithAPrivateAuthority(t *testing.T) {
	t.Parallel()
	certificate, port := must.Get(loopback.WriteCertificate(t.TempDir(), "redis"))(t), sandboxtest.FreePort(t)
	server := sandboxtest.RealRedis(t, append(tlsArguments(certificate, port), "--requirepass", "hunter2")...)
	url := "rediss://:hunter2@" + loopback.Address(port)

	expectEveryKeyKept(t, cache.Options{URL: url, CAFile: certificate.CertFile})
	expectDoctor(t, "keeps an entry", "--redis", url, "--redis-ca", certificate.CertFile)
	expectDoctor(t, "name its authority in redisCA", "--redis", url)
	expectDoctor(t, "must begin with rediss", "--redis", server.URL, "--redis-ca", certificate.CertFile)
	expectDoctor(t, "holds no PEM certificate", "--redis", url, "--redis-ca", certificate.KeyFile)
}

func TestOneNodesAddressLeadsToTheWholeCluster(t *testing.T) {
	t.Parallel()
	const shards, slots = 2, 16384
	certificate, ctx := must.Get(loopback.WriteCertificate(t.TempDir(), "redis"))(t), t.Context()
	var nodes []*sandboxtest.RedisServer
	var secureAddress string
	for i := range shards {
		port, bus := sandboxtest.FreePort(t), strconv.Itoa(sandboxtest.FreePort(t))
		node := sandboxtest.RealRedis(t, append(tlsArguments(certificate, port),
			"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1")...)
		must.Succeed(t, node.Client(t).ClusterAddSlotsRange(ctx, i*slots/shards, (i+1)*slots/shards-1).Err())
		for _, earlier := range nodes {
			must.Succeed(t, earlier.Client(t).Do(ctx, "cluster", "meet", "127.0.0.1", portOf(node), bus).Err())
		}
		nodes, secureAddress = append(nodes, node), loopback.Address(port)
	}
	for _, node := range nodes {
		client := node.Client(t)
		awaitText(t, "cluster_state:ok", func(ctx context.Context) (string, error) { return client.ClusterInfo(ctx).Result() })
	}

	expectEveryKeyKept(t, cache.Options{Module: "plain", URL: nodes[0].URL})
	for _, scheme := range []string{"rediss", "rediss+cluster"} {
		expectEveryKeyKept(t, cache.Options{Module: scheme, URL: scheme + "://" + secureAddress, CAFile: certificate.CertFile})
	}
}

func TestDoctorFindsARedisThatAnswersAndKeepsNothing(t *testing.T) {
	t.Parallel()
	expectDoctor(t, "keeps no entry: OOM", "--redis", sandboxtest.RealRedis(t, "--maxmemory", "1").URL)
}
