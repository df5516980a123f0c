// Package inventory gives policies what they read of a cluster: a request's namespace, and the objects under data.inventory.
// Each source is a [policies.Cluster]. Start at [Live], which asks the apiserver. [Watched] keeps the same in memory,
// and [Overlay] adds objects that have not been written yet.
package inventory

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

const (
	entryFormat = 1
	maxEntries  = 4096
)

// Namespaces is the need of a policy that reads a request's namespace.
var Namespaces = policies.Need{kubeclient.Namespaces.GroupVersionKind()}

// Live is a [policies.Cluster] that reads from the apiserver when it is asked.
type Live struct {
	Kube *kubeclient.Client
	// MaxAge lets what was read be used again for that long, by this process and, through Cache, by others.
	MaxAge time.Duration
	Cache  *cache.Cache
	// Now defaults to time.Now.
	Now func() time.Time

	mutex   sync.Mutex
	entries map[string]*cacheEntry
	turns   turns
	joins   joins
}

// A cacheEntry is the result of one read of the cluster. Redis holds it as JSON.
type cacheEntry struct {
	Format  int               `json:"format"`
	AsOf    time.Time         `json:"asOf"`
	Objects []json.RawMessage `json:"objects"`

	inventory *policies.Inventory
}

// Namespace never caches a miss, since the namespace may be created at any moment.
func (l *Live) Namespace(ctx context.Context, name string) (map[string]any, error) {
	entry, err := l.read(ctx, "namespace:"+name, true, func() ([]*policies.Item, error) {
		namespace, err := kubeclient.For[*rawObject](l.Kube, kubeclient.Namespaces).Get(ctx, name)
		if err != nil {
			return nil, err
		}
		return []*policies.Item{namespace.item(Namespaces[0])}, nil
	})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	if item := entry.inventory.Group(Namespaces[0], "").Item(name); item != nil {
		return item.Object()
	}
	return nil, nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Inventory lists every kind that is needed.
func (l *Live) Inventory(ctx context.Context, needs []policies.Need) (*policies.Inventory, error) {
	if len(needs) == 0 {
		return nil, errUndeclared
	}
	parts := make([]*policies.Inventory, len(needs))
	for i, need := range needs {
		entry, err := l.meet(ctx, need)
		if err != nil {
			return nil, err
		}
		parts[i] = entry.inventory
	}
	if l.MaxAge <= 0 {
		return new(joins).of(needs, parts...), nil // nothing will ask for these parts again
	}
	return l.joins.of(needs, parts...), nil
}

// meet reads one need's objects. Secrets are never written to Redis.
func (l *Live) meet(ctx context.Context, need policies.Need) (*cacheEntry, error) {
	key := fmt.Sprint("inventory:", []policies.Need{need})
	if entry := l.remembered(key); entry != nil {
		return entry, nil
	}
	holdsSecrets := slices.Contains(need, kubeclient.Secrets.GroupVersionKind())
	return l.turns.take(ctx, key, func() (*cacheEntry, error) {
		return l.read(ctx, key, !holdsSecrets, func() ([]*policies.Item, error) { return list(ctx, l.Kube, need) })
	})
}

var errUndeclared = errors.New("the template does not say which kinds it reads: " +
	"add the annotation metadata.gatekeeper.sh/requires-sync-data, or a SyncSet")

// read tries this process's memory, then Redis if the result may be shared, then the cluster.
func (l *Live) read(ctx context.Context, key string, share bool, fetch func() ([]*policies.Item, error)) (*cacheEntry, error) {
	if entry := l.remembered(key); entry != nil {
		return entry, nil
	}
	share = share && l.MaxAge > 0 && l.Cache != nil
	if share {
		if entry := l.shared(ctx, key); entry != nil {
			return l.keep(key, entry), nil
		}
	}

	entry := &cacheEntry{Format: entryFormat, AsOf: l.now()}
	items, err := fetch()
	if err != nil {
		return nil, err
	}
	entry.inventory = new(policies.Inventory).With(items...)
	if share {
		for _, item := range items {
			entry.Objects = append(entry.Objects, item.JSON)
		}
		if data, err := json.Marshal(entry); err == nil {
			l.Cache.Set(ctx, key, data, l.MaxAge)
		}
	}
	return l.keep(key, entry), nil
}

func (l *Live) now() time.Time {
	if l.Now != nil {
		return l.Now()
	}
	return time.Now()
}

func (l *Live) isFresh(entry *cacheEntry) bool {
	return entry != nil && entry.Format == entryFormat && l.now().Sub(entry.AsOf).Abs() < l.MaxAge
}

// remembered gives nil unless this process has a fresh entry. It lets go of a stale one, which may be large.
func (l *Live) remembered(key string) *cacheEntry {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !l.isFresh(l.entries[key]) {
		delete(l.entries, key)
	}
	return l.entries[key]
}

// shared gives nil unless Redis has a fresh entry.
func (l *Live) shared(ctx context.Context, key string) *cacheEntry {
	entry := &cacheEntry{inventory: new(policies.Inventory)}
	data, ok := l.Cache.Get(ctx, key)
	if !ok || json.Unmarshal(data, entry) != nil || !l.isFresh(entry) {
		return nil
	}
	for _, data := range entry.Objects {
		var object rawObject
		if object.UnmarshalJSON(data) != nil {
			return nil
		}
		kind := schema.FromAPIVersionAndKind(gjson.GetBytes(data, "apiVersion").Str, gjson.GetBytes(data, "kind").Str)
		entry.inventory = entry.inventory.With(object.item(kind))
	}
	return entry
}

func (l *Live) keep(key string, entry *cacheEntry) *cacheEntry {
	entry.Objects = nil
	if l.MaxAge > 0 {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		if l.entries == nil || len(l.entries) >= maxEntries {
			l.entries = map[string]*cacheEntry{}
		}
		l.entries[key] = entry
	}
	return entry
}
