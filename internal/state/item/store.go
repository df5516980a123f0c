package item

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/kubeclient"
)

// maxCacheAge is the oldest that an answer from Redis can be, as [capability.Store] promises.
const maxCacheAge = 30 * time.Second

// Options say where a module's items are.
type Options struct {
	Client *kubeclient.Client
	Module naming.Module
	Cache  *cache.Cache     // nil: everything reads through
	Now    func() time.Time // decides expiry; nil: time.Now
	MaxAge time.Duration    // of an answer from Redis; 0: maxCacheAge
}

// A Store holds the items of all of a module's owners. An owner is a
// capability's name, with a suffix after a dot for what Postern keeps for it.
type Store struct{ options Options }

// NewStore makes a store without touching the cluster.
func NewStore(options Options) *Store {
	if options.Now == nil {
		options.Now = time.Now
	}
	options.MaxAge = cmp.Or(options.MaxAge, maxCacheAge)
	return &Store{options}
}

// CheckOwner refuses a name that could not label an item.
func CheckOwner(owner string) error {
	if len(owner) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(owner)) > 0 {
		return fault.Invalid.Errorf("%.70q is not a capability's name, which has lower-case letters, digits and hyphens", owner)
	}
	return nil
}

// Of gives one owner's store.
func (s *Store) Of(owner string) *Items {
	return &Items{backend: clusterBackend{store: s, owner: owner}, now: s.options.Now}
}

func (s *Store) configMaps() kubeclient.Collection[*corev1.ConfigMap] {
	return kubeclient.For[*corev1.ConfigMap](s.options.Client, kubeclient.ConfigMaps).In(s.options.Module.StoreNamespace())
}

// selector selects one owner's items, or everyone's for "".
func (s *Store) selector(owner string) string {
	return s.options.Module.Selector() + "," + strings.TrimSuffix(ownerLabel+"="+owner, "=")
}

// Check reports whether the items can be read.
func (s *Store) Check(ctx context.Context) error {
	if _, err := s.configMaps().List(ctx, kubeclient.ListOptions{Limit: 1}); err != nil {
		return fmt.Errorf("read the store: %w", err)
	}
	return nil
}

// Sweep removes expired items, which reads already ignore, and counts them. It
// goes on past an item that it cannot read or remove.
func (s *Store) Sweep(ctx context.Context) (int, error) {
	now := s.options.Now()
	selector := fmt.Sprintf("%s,%s<%d", s.selector(""), expiryLabel, now.Unix()+1)
	var removed atomic.Int64
	var group errgroup.Group
	group.SetLimit(bulkWriters)
	for stored, err := range s.configMaps().All(ctx, kubeclient.ListOptions{LabelSelector: selector}) {
		group.Go(func() error {
			if err != nil {
				return err
			}
			item, err := fromConfigMap(s.options.Module, stored)
			if err != nil || !expired(item, now) {
				return err
			}
			err = s.Of(stored.Labels[ownerLabel]).backend.remove(ctx, item)
			if errors.Is(err, errConflict) { // it was renewed meanwhile
				return nil
			}
			if err == nil {
				removed.Add(1)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return int(removed.Load()), fmt.Errorf("remove expired items: %w", err)
	}
	return int(removed.Load()), nil
}

// Follow delivers an owner's items, and then each change, until ctx ends. An
// item that cannot be read is logged to options.Log, and left out.
func (s *Store) Follow(ctx context.Context, owner string, options watch.Options, deliver func(item capability.Item, deleted bool)) error {
	options.LabelSelector = s.selector(owner)
	return watch.Follow(ctx, s.configMaps(), options, func(change watch.Change[*corev1.ConfigMap]) {
		item, err := fromConfigMap(s.options.Module, change.Object)
		switch {
		case err != nil && options.Log != nil:
			options.Log.WarnContext(ctx, "store item left out of a subscription", "error", err)
		case err == nil && (!change.Initial || !expired(item, s.options.Now())):
			deliver(item, change.Type == watch.Deleted)
		}
	})
}

// ItemIn gives the item that an object holds, if it is one of this store's.
func (s *Store) ItemIn(object *unstructured.Unstructured) (owner string, item capability.Item, ok bool) {
	var stored corev1.ConfigMap
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &stored)
	if err != nil || stored.Namespace != s.options.Module.StoreNamespace() {
		return "", item, false
	}
	item, err = fromConfigMap(s.options.Module, &stored)
	return stored.Labels[ownerLabel], item, err == nil
}
