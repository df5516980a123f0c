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
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"postern.dev/postern/internal/kube/kinds"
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
}

// A cacheEntry is the result of one read of the cluster. Redis holds it as JSON.
type cacheEntry struct {
	Format  int              `json:"format"`
	AsOf    time.Time        `json:"asOf"`
	Objects []map[string]any `json:"objects"`

	inventory func() (*policies.Inventory, error)
}

// Namespace never caches a miss, since the namespace may be created at any moment.
func (l *Live) Namespace(ctx context.Context, name string) (map[string]any, error) {
	entry, err := l.read(ctx, "namespace:"+name, true, func() ([]map[string]any, error) {
		namespace, err := kubeclient.For[*unstructured.Unstructured](l.Kube, kubeclient.Namespaces).Get(ctx, name)
		if err != nil {
			return nil, err
		}
		return []map[string]any{namespace.Object}, nil
	})
	if err != nil || len(entry.Objects) == 0 {
		return nil, ignoreNotFound(err)
	}
	return entry.Objects[0], nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Inventory lists every kind that is needed. A list that holds Secrets is never written to Redis.
func (l *Live) Inventory(ctx context.Context, needs []policies.Need) (*policies.Inventory, error) {
	if len(needs) == 0 {
		return nil, errUndeclared
	}
	holdsSecrets := slices.Contains(slices.Concat(needs...), kubeclient.Secrets.GroupVersionKind())
	entry, err := l.read(ctx, fmt.Sprint("inventory:", needs), !holdsSecrets, func() ([]map[string]any, error) {
		return list(ctx, l.Kube, needs)
	})
	if err != nil {
		return nil, err
	}
	return entry.inventory()
}

var errUndeclared = errors.New("the template does not say which kinds it reads: " +
	"add the annotation metadata.gatekeeper.sh/requires-sync-data, or a SyncSet")

func list(ctx context.Context, client *kubeclient.Client, needs []policies.Need) ([]map[string]any, error) {
	var objects []map[string]any
	for _, need := range needs {
		resources, err := served(ctx, client, need)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			items, err := kubeclient.For[*unstructured.Unstructured](client, resource).Collect(ctx, kubeclient.ListOptions{})
			if err != nil {
				return nil, err
			}
			for _, item := range items {
				objects = append(objects, item.Object)
			}
		}
	}
	return objects, nil
}

// served finds those of a need's alternatives that the cluster has.
func served(ctx context.Context, client *kubeclient.Client, need policies.Need) ([]kubeclient.Resource, error) {
	var resources []kubeclient.Resource
	for _, kind := range need {
		resource, err := resolve(ctx, client, kind)
		if err == nil {
			resources = append(resources, resource)
		} else if !kubeclient.IsUnknownKind(err) {
			return nil, err
		}
	}
	if len(resources) == 0 {
		return nil, fmt.Errorf("the cluster does not serve %s", need)
	}
	return resources, nil
}

// resolve also takes a kind in lower case, which is all that is known of a custom resource that a policy names by its plural.
func resolve(ctx context.Context, client *kubeclient.Client, kind schema.GroupVersionKind) (kubeclient.Resource, error) {
	resource, err := client.Resolve(ctx, kind)
	if !kubeclient.IsUnknownKind(err) || kind.Kind != strings.ToLower(kind.Kind) {
		return resource, err
	}
	discovery, discoveryErr := client.Discover(ctx)
	if discoveryErr != nil {
		return resource, discoveryErr
	}
	for _, served := range discovery.Resources {
		if served.GroupVersionKind().GroupVersion() == kind.GroupVersion() && kinds.Plural(served.Kind) == kinds.Plural(kind.Kind) {
			return served.Resource, nil
		}
	}
	return resource, err
}

// read tries this process's memory, then Redis if the result may be shared, then the cluster.
func (l *Live) read(ctx context.Context, key string, share bool, fetch func() ([]map[string]any, error)) (*cacheEntry, error) {
	now := time.Now()
	if l.Now != nil {
		now = l.Now()
	}
	fresh := func(r *cacheEntry) bool {
		return r != nil && r.Format == entryFormat && now.Sub(r.AsOf).Abs() < l.MaxAge
	}
	l.mutex.Lock()
	entry := l.entries[key]
	l.mutex.Unlock()
	if fresh(entry) {
		return entry, nil
	}

	share = share && l.MaxAge > 0 && l.Cache != nil
	if share {
		entry = new(cacheEntry)
		data, ok := l.Cache.Get(ctx, key)
		if ok && kjson.UnmarshalCaseSensitivePreserveInts(data, entry) == nil && fresh(entry) {
			return l.keep(key, entry), nil
		}
	}

	objects, err := fetch()
	if err != nil {
		return nil, err
	}
	entry = &cacheEntry{Format: entryFormat, AsOf: now, Objects: objects}
	if share {
		if data, err := json.Marshal(entry); err == nil {
			l.Cache.Set(ctx, key, data, l.MaxAge)
		}
	}
	return l.keep(key, entry), nil
}

func (l *Live) keep(key string, entry *cacheEntry) *cacheEntry {
	entry.inventory = sync.OnceValues(func() (*policies.Inventory, error) {
		items, err := newItems(entry.Objects)
		return policies.NewInventory(items), err
	})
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

func newItems(objects []map[string]any) ([]policies.Item, error) {
	items := make([]policies.Item, len(objects))
	for i, object := range objects {
		var err error
		if items[i], err = policies.NewItem(object); err != nil {
			return nil, err
		}
	}
	return items, nil
}
