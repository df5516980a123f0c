package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/eks"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/kubeclient"
)

// Connections are the clients of the clusters and of Redis. Building one dials nothing.
type Connections struct {
	process *Process

	// redis gives the nil cache, which always misses, if none is configured.
	redis          builder[*cache.Cache]
	home, uncached builder[cluster]
	named          map[string]builder[*kubeclient.Client]
}

// A cluster is the default cluster, which holds Postern's own state, with the cache in front of it.
type cluster struct {
	// Admission alone needs no cluster, so if none is found this is a client whose every call says so.
	client *kubeclient.Client
	found  bool
	cache  *cache.Cache
}

func newConnections(process *Process) *Connections {
	c := &Connections{process: process, named: map[string]builder[*kubeclient.Client]{}}
	c.redis = once(c.openRedis)
	c.home = once(with(c.redis, c.findHome))
	c.uncached = once(func(ctx context.Context) (cluster, error) { return c.findHome(ctx, nil) })
	for name := range process.Config.Clusters {
		c.named[name] = once(with(c.redis, func(_ context.Context, redis *cache.Cache) (*kubeclient.Client, error) {
			connection, err := c.namedConnection(process.Config.Clusters[name])
			if err != nil {
				return nil, fault.Invalid.Errorf("clusters.%s: %w", name, err)
			}
			return c.connect(connection, redis)
		}))
	}
	return c
}

// Kube is the client of the default cluster.
func (c *Connections) Kube(ctx context.Context) (*kubeclient.Client, error) {
	home, err := c.home(ctx)
	return home.client, err
}

// readSecret gives the data of a Secret in the default cluster. It has a client of its own, since the usual one
// is built on Redis, whose password may be such a secret.
func (c *Connections) readSecret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	home, err := c.uncached(ctx)
	if err != nil {
		return nil, err
	}
	found, err := kubeclient.For[*corev1.Secret](home.client, kubeclient.Secrets).In(namespace).Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return found.Data, nil
}

// cluster gives the client of an entry of the setting clusters, and for "" the default one.
func (c *Connections) cluster(ctx context.Context, name string) (*kubeclient.Client, error) {
	if name == "" {
		return c.Kube(ctx)
	}
	// The configuration decides, not c.named, because dev --sandbox removes the named clusters from it.
	if _, known := c.process.Config.Clusters[name]; !known {
		return nil, fault.Invalid.Errorf("the configuration has no cluster %.80q", name)
	}
	return c.named[name](ctx)
}

func (c *Connections) findHome(_ context.Context, redis *cache.Cache) (cluster, error) {
	connection, err := homeConnection(c.process.Config)
	found := !errors.Is(err, kubeclient.ErrNoCluster)
	if !found {
		connection = failingConnection(fmt.Errorf("%w; name one with --kubeconfig or KUBECONFIG", err))
	} else if err != nil {
		return cluster{}, fault.Invalid.Wrap(err)
	}

	client, err := c.connect(connection, redis)
	return cluster{client: client, found: found, cache: redis}, err
}

func homeConnection(settings *config.Config) (kubeclient.Config, error) {
	managed := settings.EKS
	if managed.Cluster == "" || settings.Kubeconfig != "" {
		return kubeclient.Load(settings.Kubeconfig, settings.Context)
	}
	authority, err := managed.Authority()
	return kubeclient.Config{Server: managed.Endpoint, CAData: authority, TokenSource: eks.Tokens(managed.Cluster, managed.Region)}, err
}

// failingConnection never dials, because a client asks for its token first.
func failingConnection(cause error) kubeclient.Config {
	noToken := func(context.Context) (string, time.Time, error) { return "", time.Time{}, cause }
	return kubeclient.Config{Server: "cluster.invalid", TokenSource: noToken}
}

func (c *Connections) namedConnection(named config.NamedCluster) (kubeclient.Config, error) {
	if named.Server == "" {
		return kubeclient.Load(cmp.Or(named.Kubeconfig, c.process.Config.Kubeconfig), named.Context)
	}
	connection := kubeclient.Config{Server: named.Server, CAFile: named.CAFile}
	if !named.Token.IsZero() {
		connection.TokenSource = func(ctx context.Context) (string, time.Time, error) {
			token, err := c.process.Secrets.Value(ctx, named.Token)
			return token, time.Now().Add(time.Minute), err
		}
	}
	return connection, nil
}

// connect makes a client that shares discovery through Redis and closes with the process.
func (c *Connections) connect(connection kubeclient.Config, redis *cache.Cache) (*kubeclient.Client, error) {
	connection.UserAgent = "postern/" + c.process.Version
	connection.DiscoveryCache = redis
	client, err := kubeclient.New(connection)
	if err != nil {
		return nil, fault.Invalid.Errorf("cluster: %w", err)
	}
	c.process.onClose(func() error {
		client.Close()
		return nil
	})
	return client, nil
}

func (c *Connections) openRedis(ctx context.Context) (*cache.Cache, error) {
	p := c.process
	address, err := redisURL(ctx, p)
	if err != nil {
		return nil, err
	}
	redis, err := cache.Open(cache.Options{
		URL: address, CAFile: p.Config.RedisCA, Module: string(p.Config.Name), Log: p.Log, Metrics: p.Metrics, Now: p.Now,
	})
	if redis != nil {
		p.onClose(redis.Close)
	}
	return redis, fault.Invalid.Wrap(err)
}

// redisURL is the configured address, with the password in it.
func redisURL(ctx context.Context, p *Process) (string, error) {
	address, err := url.Parse(p.Config.Redis)
	if err != nil || p.Config.Redis == "" || p.Config.RedisPassword.IsZero() {
		return p.Config.Redis, nil //nolint:nilerr // the cache reports a bad address, without quoting it
	}
	password, err := p.Secrets.Value(ctx, p.Config.RedisPassword)
	address.User = url.UserPassword(address.User.Username(), password)
	return address.String(), err
}

func redisWorker(redis *cache.Cache) worker {
	return worker{health: []gateway.Check{{Name: "redis", Severity: gateway.Advisory, Run: redis.Ping}}}
}

func (c *Connections) checks(home cluster) []doctor.Check {
	checks := []doctor.Check{{Name: "apiserver", Run: func(ctx context.Context) (string, error) {
		if !home.found && !c.process.serves("provision", "status", "teardown", "runs", "events", "tick", "watch", "console") {
			return "none is configured, and admission alone needs none", nil
		}
		version, err := home.client.Version(ctx)
		return version.GitVersion + " at " + home.client.Server(), err
	}}}
	if home.cache == nil {
		return checks
	}
	return append(checks, doctor.Check{Name: "redis", Run: func(ctx context.Context) (string, error) {
		return "it answers, and keeps an entry", home.cache.Check(ctx)
	}})
}
