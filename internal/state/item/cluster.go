package item

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/kubeclient"
)

// clusterBackend is the backend of one owner's ConfigMaps, written through to Redis.
type clusterBackend struct {
	store *Store
	owner string
}

func (c clusterBackend) load(ctx context.Context, key string, fresh bool) (capability.Item, error) {
	cached, hit := c.store.options.Cache.Lookup(ctx, c.cacheKey(key))
	if hit && !fresh {
		if item, ok := fromCache(key, cached); ok {
			return item, nil
		}
	}
	item, _, err := c.read(ctx, key, cached.Version)
	return item, err
}

// read gets an item from the cluster, with its writeAnnotation, and caches it. A 404 carries
// no version, so an absence is cached at seen: the last version known to the caller, which is now gone.
func (c clusterBackend) read(ctx context.Context, key string, seen uint64) (item capability.Item, write string, err error) {
	began := time.Now()
	stored, err := c.store.configMaps().Get(ctx, configMapName(c.owner, key))
	if apierrors.IsNotFound(err) {
		c.forget(ctx, key, seen, began)
		return capability.Item{}, "", nil
	}
	if err == nil {
		item, err = fromConfigMap(c.store.options.Module, stored)
	}
	if err != nil {
		return capability.Item{}, "", err
	}
	c.remember(ctx, item, began)
	return item, stored.Annotations[writeAnnotation], nil
}

func (c clusterBackend) list(ctx context.Context) ([]capability.Item, error) {
	all, err := c.store.configMaps().Collect(ctx, kubeclient.ListOptions{LabelSelector: c.store.selector(c.owner)})
	if err != nil {
		return nil, err
	}
	items := make([]capability.Item, len(all))
	for i, stored := range all {
		if items[i], err = fromConfigMap(c.store.options.Module, stored); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (c clusterBackend) save(ctx context.Context, item capability.Item) (version string, err error) {
	began := time.Now()
	sent := toConfigMap(c.store.options.Module, c.owner, item)
	var stored *corev1.ConfigMap
	if item.Version == "" {
		stored, err = state.CreateIn(ctx, c.store.options.Client, c.store.options.Module, c.store.configMaps(), sent)
	} else {
		stored, err = c.store.configMaps().Update(ctx, sent)
	}

	switch {
	case err == nil:
		item.Version = stored.ResourceVersion
		c.remember(ctx, item, began)
		return item.Version, nil
	case lostRace(err, apierrors.IsConflict), apierrors.IsAlreadyExists(err), item.Version != "" && lostRace(err, apierrors.IsNotFound):
		return "", errConflict
	case !mayHaveHappened(err):
		return "", err
	}

	// The answer was lost. Sending the write again could undo another's, so look whether it is there.
	found, write, _ := c.read(ctx, item.Key, cacheVersion(item))
	if write != sent.Annotations[writeAnnotation] {
		return "", unknownOutcome(err)
	}
	return found.Version, nil
}

func (c clusterBackend) remove(ctx context.Context, item capability.Item) error {
	began := time.Now()
	err := c.store.configMaps().Delete(ctx, configMapName(c.owner, item.Key), kubeclient.DeleteOptions{ResourceVersion: item.Version})
	switch {
	case err == nil:
		c.forget(ctx, item.Key, cacheVersion(item), began)
	case lostRace(err, apierrors.IsConflict), lostRace(err, apierrors.IsNotFound):
		return errConflict
	case mayHaveHappened(err):
		// This only brings Redis up to date: an absent item would not show that this call removed it.
		_, _, _ = c.read(ctx, item.Key, cacheVersion(item))
		return unknownOutcome(err)
	}
	return err
}

// lostRace reports whether err has the code and is the apiserver's own answer, which names an object.
// A webhook can refuse a write with the same code, and trying again would not get past that.
func lostRace(err error, hasCode func(error) bool) bool {
	var refusal apierrors.APIStatus
	if !hasCode(err) || !errors.As(err, &refusal) {
		return false
	}
	details := refusal.Status().Details
	return details != nil && details.Name != ""
}

func mayHaveHappened(err error) bool {
	var refusal apierrors.APIStatus
	return kubeclient.IsUnreachable(err) || errors.As(err, &refusal) && refusal.Status().Code >= http.StatusInternalServerError
}

func unknownOutcome(cause error) error {
	return fault.Unavailable.Errorf("it may or may not have happened: %w", cause)
}

func (c clusterBackend) cacheKey(key string) string { return "store:" + configMapName(c.owner, key) }

// remember caches an item as the length of its expiry, the expiry and the value.
func (c clusterBackend) remember(ctx context.Context, item capability.Item, asOf time.Time) {
	if c.store.options.Cache == nil {
		return
	}
	expiry, _ := item.ExpiresAt.MarshalBinary() // fails only for a zone offset with odd seconds
	value := append(append([]byte{byte(len(expiry))}, expiry...), item.Value...)
	entry := cache.Entry{Version: cacheVersion(item), AsOf: asOf, Value: value}
	c.store.options.Cache.Put(ctx, c.cacheKey(item.Key), entry, c.store.options.MaxAge)
}

func (c clusterBackend) forget(ctx context.Context, key string, version uint64, asOf time.Time) {
	c.store.options.Cache.Put(ctx, c.cacheKey(key), cache.Entry{Version: version, Deleted: true, AsOf: asOf}, c.store.options.MaxAge)
}

func fromCache(key string, entry cache.Entry) (capability.Item, bool) {
	if entry.Deleted {
		return capability.Item{}, true
	}
	if len(entry.Value) == 0 || len(entry.Value) <= int(entry.Value[0]) {
		return capability.Item{}, false
	}
	end := 1 + int(entry.Value[0])
	item := capability.Item{Key: key, Value: entry.Value[end:], Version: strconv.FormatUint(entry.Version, 10)}
	err := item.ExpiresAt.UnmarshalBinary(entry.Value[1:end])
	return item, err == nil && entry.Version != 0
}

// cacheVersion relies on a built-in resource's versions being integers that
// grow. Any other is 0, which is never served from Redis.
func cacheVersion(item capability.Item) uint64 {
	version, err := strconv.ParseUint(item.Version, 10, 64)
	if err != nil {
		return 0
	}
	return version
}
