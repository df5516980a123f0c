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

// clusterItems is the itemBackend of one owner's ConfigMaps, written through to Redis.
type clusterItems struct {
	*Store
	owner string
}

func (c clusterItems) load(ctx context.Context, key string, fresh bool) (capability.Item, error) {
	cached, hit := c.Cache.Lookup(ctx, c.cacheKey(key))
	if hit && !fresh {
		if item, ok := itemFromCache(key, cached); ok {
			return item, nil
		}
	}
	item, _, err := c.read(ctx, key, cached.Version)
	return item, err
}

// read asks the cluster and tells Redis. A 404 has no version, but it does prove
// that the version seen before it is gone.
func (c clusterItems) read(ctx context.Context, key string, seen uint64) (item capability.Item, write string, err error) {
	began := time.Now()
	stored, err := c.configMaps().Get(ctx, itemName(c.owner, key))
	if apierrors.IsNotFound(err) {
		c.forget(ctx, key, seen, began)
		return capability.Item{}, "", nil
	}
	if err == nil {
		item, err = decodeItem(c.Module, stored)
	}
	if err != nil {
		return capability.Item{}, "", err
	}
	c.remember(ctx, item, began)
	return item, stored.Annotations[itemWriteAnnotation], nil
}

func (c clusterItems) list(ctx context.Context) ([]capability.Item, error) {
	all, err := c.configMaps().Collect(ctx, kubeclient.ListOptions{LabelSelector: c.selector(c.owner)})
	if err != nil {
		return nil, err
	}
	items := make([]capability.Item, len(all))
	for i, stored := range all {
		if items[i], err = decodeItem(c.Module, stored); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (c clusterItems) save(ctx context.Context, item capability.Item) (version string, err error) {
	began := time.Now()
	sent := encodeItem(c.Module, c.owner, item)
	var stored *corev1.ConfigMap
	if item.Version == "" {
		stored, err = state.CreateIn(ctx, c.Client, c.Module, c.configMaps(), sent)
	} else if stored, err = c.configMaps().Update(ctx, sent); lostRace(err, apierrors.IsNotFound) {
		return "", errItemConflict
	}
	switch {
	case err == nil:
		item.Version = stored.ResourceVersion
		c.remember(ctx, item, began)
		return item.Version, nil
	case lostRace(err, apierrors.IsConflict), apierrors.IsAlreadyExists(err):
		return "", errItemConflict
	case !mayHaveHappened(err):
		return "", err
	}
	// Sending it again could apply it twice, after another's write. Only finding it settles the matter.
	found, write, _ := c.read(ctx, item.Key, itemVersion(item))
	if write != sent.Annotations[itemWriteAnnotation] {
		return "", unknownOutcome(err)
	}
	return found.Version, nil
}

func (c clusterItems) remove(ctx context.Context, item capability.Item) error {
	began := time.Now()
	err := c.configMaps().Delete(ctx, itemName(c.owner, item.Key), kubeclient.DeleteOptions{ResourceVersion: item.Version})
	switch {
	case err == nil:
		c.forget(ctx, item.Key, itemVersion(item), began)
	case lostRace(err, apierrors.IsConflict), lostRace(err, apierrors.IsNotFound):
		return errItemConflict
	case mayHaveHappened(err):
		_, _, _ = c.read(ctx, item.Key, itemVersion(item)) // for Redis's sake: an absence does not say who caused it
		return unknownOutcome(err)
	}
	return err
}

// lostRace tells the apiserver's own answer, which names an object, from a
// webhook's refusal with the same code, which no further try would get past.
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

func (c clusterItems) cacheKey(key string) string { return "store:" + itemName(c.owner, key) }

// remember caches an item as the length of its expiry, the expiry and the value.
func (c clusterItems) remember(ctx context.Context, item capability.Item, asOf time.Time) {
	if c.Cache == nil {
		return
	}
	expiry, _ := item.ExpiresAt.MarshalBinary() // fails only for a zone offset with odd seconds
	value := append(append([]byte{byte(len(expiry))}, expiry...), item.Value...)
	c.Cache.Put(ctx, c.cacheKey(item.Key), cache.Entry{Version: itemVersion(item), AsOf: asOf, Value: value}, c.MaxAge)
}

func (c clusterItems) forget(ctx context.Context, key string, version uint64, asOf time.Time) {
	c.Cache.Put(ctx, c.cacheKey(key), cache.Entry{Version: version, Deleted: true, AsOf: asOf}, c.MaxAge)
}

func itemFromCache(key string, entry cache.Entry) (capability.Item, bool) {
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

// itemVersion relies on a built-in resource's versions being integers that
// grow. Any other is 0, which is never served from Redis.
func itemVersion(item capability.Item) uint64 {
	version, err := strconv.ParseUint(item.Version, 10, 64)
	if err != nil {
		return 0
	}
	return version
}
