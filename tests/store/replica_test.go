// Package store_test tests capabilities' store on a real apiserver and a real Redis.
package store_test

import (
	"errors"
	"testing"
	"time"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/internal/state/item"
)

// An install is what the replicas of one module share.
type install struct {
	cluster *sandboxtest.Cluster
	name    naming.Module
	redis   string
	maxAge  time.Duration
	now     func() time.Time
}

func newInstall(t testing.TB, redis string) install {
	cluster := sandboxtest.Shared(t)
	return install{cluster: cluster, name: cluster.Module(t), redis: redis}
}

// A replica has its own connections to the apiserver and to Redis.
type replica struct {
	capability.Store
	t     testing.TB
	all   *item.Store // every capability's items
	proxy *apiproxy.Proxy
}

func (i install) replica(t testing.TB) replica {
	t.Helper()
	proxy := apiproxy.New(t, i.cluster.Client)
	all := item.NewStore(item.Options{Client: proxy.Client, Module: i.name, Cache: i.cache(t), MaxAge: i.maxAge, Now: i.now})
	return replica{Store: all.Of("foo"), t: t, all: all, proxy: proxy}
}

func (i install) cache(t testing.TB) *cache.Cache {
	t.Helper()
	opened, err := cache.Open(cache.Options{URL: i.redis, Module: string(i.name)})
	must.Succeed(t, err)
	t.Cleanup(func() { _ = opened.Close() })
	return opened
}

// absent stands for a key with no item.
const absent = "<absent>"

func (r replica) set(key, value string) capability.Item {
	r.t.Helper()
	item, err := r.Set(r.t.Context(), key, []byte(value), capability.Forever)
	must.Succeed(r.t, err)
	return item
}

func (r replica) get(key string) string {
	r.t.Helper()
	item, err := r.Get(r.t.Context(), key)
	if errors.Is(err, capability.ErrNotFound) {
		return absent
	}
	must.Succeed(r.t, err)
	return string(item.Value)
}

func (r replica) expect(key, want string) {
	r.t.Helper()
	if got := r.get(key); got != want {
		r.t.Fatalf("%s is %q, want %q", key, got, want)
	}
}

func expectError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}
