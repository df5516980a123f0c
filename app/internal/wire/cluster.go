package wire

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/kubeclient"
)

type cluster struct {
	client *kubeclient.Client
	absent bool
}

// Kube is the client of the default cluster. Where there is none it is a client
// whose every call says so, because admission alone needs no cluster.
func (r *Runtime) Kube(ctx context.Context) (*kubeclient.Client, error) {
	found, err := r.cluster.get(ctx, r.findCluster)
	return found.client, err
}

// HasCluster reports whether Kube leads anywhere.
func (r *Runtime) HasCluster(ctx context.Context) bool {
	found, err := r.cluster.get(ctx, r.findCluster)
	return err == nil && !found.absent
}

func (r *Runtime) findCluster(ctx context.Context) (cluster, error) {
	connection, err := r.defaultConnection(ctx)
	absent := errors.Is(err, kubeclient.ErrNoCluster)
	if absent {
		cause := fmt.Errorf("%w; name one with --kubeconfig or KUBECONFIG", err)
		connection = kubeclient.Config{Server: "cluster.invalid", TokenSource: func(context.Context) (string, time.Time, error) {
			return "", time.Time{}, cause
		}}
	} else if err != nil {
		return cluster{}, fault.Invalid.Wrap(err)
	}
	client, err := r.connect(ctx, connection)
	return cluster{client: client, absent: absent}, err
}

// connect makes a client that shares discovery through Redis and closes with the runtime.
func (r *Runtime) connect(ctx context.Context, connection kubeclient.Config) (*kubeclient.Client, error) {
	shared, err := r.Cache(ctx)
	if err != nil {
		return nil, err
	}
	connection.UserAgent, connection.DiscoveryCache = "postern/"+r.Version, shared
	client, err := kubeclient.New(connection)
	if err != nil {
		return nil, fault.Invalid.Errorf("cluster: %w", err)
	}
	r.onClose(func() error {
		client.Close()
		return nil
	})
	return client, nil
}

// Cache is Redis, or the nil cache, which always misses.
func (r *Runtime) Cache(ctx context.Context) (*cache.Cache, error) {
	return r.cache.get(ctx, func(ctx context.Context) (*cache.Cache, error) {
		address, err := r.redisURL(ctx)
		if err != nil {
			return nil, err
		}
		opened, err := cache.Open(cache.Options{URL: address, Module: string(r.Config.Name), Log: r.Log, Metrics: r.Metrics, Now: r.Now})
		if opened != nil {
			r.onClose(opened.Close)
		}
		return opened, fault.Invalid.Wrap(err)
	})
}

func (r *Runtime) redisURL(ctx context.Context) (string, error) {
	address, err := url.Parse(r.Config.Redis)
	if err != nil || r.Config.Redis == "" || r.Config.RedisPassword.IsZero() {
		return r.Config.Redis, nil //nolint:nilerr // the cache words a bad address without quoting it
	}
	password, err := r.Secrets.Value(ctx, r.Config.RedisPassword)
	address.User = url.UserPassword(address.User.Username(), password)
	return address.String(), err
}

// addConnections checks what every area stands on.
func (r *Runtime) addConnections(ctx context.Context, s *Service) error {
	client, err := r.Kube(ctx)
	if err != nil {
		return err
	}
	s.Diagnostics = append(s.Diagnostics, doctor.Check{Name: "apiserver", Run: func(ctx context.Context) (string, error) {
		if !r.HasCluster(ctx) && !r.Serves("provision", "status", "teardown", "runs", "events", "tick", "watch", "console") {
			return "none is configured, and admission alone needs none", nil
		}
		version, err := client.Version(ctx)
		return version.GitVersion + " at " + client.Server(), err
	}})
	shared, err := r.Cache(ctx)
	if err != nil || shared == nil {
		return err
	}
	s.Checks = append(s.Checks, gateway.Check{Name: "redis", Severity: gateway.Advisory, Run: shared.Ping})
	s.Diagnostics = append(s.Diagnostics, doctor.Check{Name: "redis", Run: func(ctx context.Context) (string, error) {
		return "it answers", shared.Ping(ctx)
	}})
	return nil
}
