// Package record keeps the state of environments, stacks and pull requests in
// Secrets. Everything has a format version and is written by compare-and-swap.
// Start at [Store]; [Chunks] holds large values, and [Locks] has leases.
package record

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

var (
	// ErrStale means that a record was written or removed since it was read.
	ErrStale = fault.Conflict.Wrap(errors.New("it changed since it was read"))
	// ErrUnchanged, returned by the function given to [Store.Update], skips the write.
	ErrUnchanged = errors.New("the record needs no change")
)

// A Kind describes one family of records.
type Kind[T any] struct {
	// Name is a lower-case word that begins each Secret's name.
	Name string
	// Format is the version of T's JSON. A record of a newer one is refused.
	Format int
	// Index, if set, gives the fields that a [Query] can filter on.
	Index func(T) map[string]string
	// Valid, if set, tells a value that can be used from one that is damaged.
	Valid func(T) bool
}

// A Record is a value and the version at which it was read.
type Record[T any] struct {
	Key   string
	Value T
	// Version is empty for a record that is not stored yet.
	Version string
}

// Exists reports whether the record was found in the cluster.
func (r Record[T]) Exists() bool { return r.Version != "" }

// A Store keeps values of one kind, each a small Secret in the system
// namespace. Every read goes to the cluster, and every write is a compare-and-swap.
type Store[T any] struct {
	system systemSecrets
	kind   Kind[T]
}

// NewStore gives the module's records of one kind.
func NewStore[T any](client *kubeclient.Client, module naming.Module, kind Kind[T]) *Store[T] {
	return &Store[T]{system: systemSecrets{client: client, module: module}, kind: kind}
}

// Get reads a record. One that is not there is no error: see [Record.Exists].
func (s *Store[T]) Get(ctx context.Context, key string) (Record[T], error) {
	secret, err := s.system.collection().Get(ctx, s.secretName(key))
	if apierrors.IsNotFound(err) {
		return Record[T]{Key: key}, nil
	}
	if err != nil {
		return Record[T]{}, s.failed("read", key, err)
	}
	return s.decode(secret)
}

// Put stores a record if it is still as it was read, or still absent, and
// otherwise returns [ErrStale]. After any other error it may have been stored.
func (s *Store[T]) Put(ctx context.Context, record Record[T]) (Record[T], error) {
	secret, err := s.encode(record)
	if err != nil {
		return Record[T]{}, err
	}
	var stored *corev1.Secret
	if record.Exists() {
		stored, err = s.system.collection().Update(ctx, secret)
	} else {
		stored, err = s.system.create(ctx, secret)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || (record.Exists() && apierrors.IsNotFound(err)) {
		err = ErrStale
	}
	if err != nil {
		return Record[T]{}, s.failed("write", record.Key, err)
	}
	record.Version = stored.ResourceVersion
	return record, nil
}

// Update reads a record, lets change edit its value, and stores it, starting
// again for as long as another writer gets in between. change may therefore
// run many times, even on the result of its own write whose answer was lost.
func (s *Store[T]) Update(ctx context.Context, key string, change func(*Record[T]) error) (Record[T], error) {
	var record Record[T]
	var stale bool
	err := retry.OnConflict(ctx, func() (_ bool, err error) {
		stale = false
		if record, err = s.Get(ctx, key); err != nil {
			return false, err
		}
		if err := change(&record); err != nil {
			return false, err
		}
		record, err = s.Put(ctx, record)
		stale = errors.Is(err, ErrStale)
		return stale, err
	})
	switch {
	case err == nil, errors.Is(err, ErrUnchanged):
		return record, nil
	case stale: // ctx ended between two attempts
		err = s.failed("write", key, err)
	}
	return Record[T]{}, err
}

// Delete removes a record if it is still as it was read, and otherwise returns
// [ErrStale]. One that is already gone counts as removed.
func (s *Store[T]) Delete(ctx context.Context, record Record[T]) error {
	if !record.Exists() {
		return nil
	}
	err := s.system.collection().Delete(ctx, s.secretName(record.Key), kubeclient.DeleteOptions{ResourceVersion: record.Version})
	switch {
	case err == nil, apierrors.IsNotFound(err):
		return nil
	case apierrors.IsConflict(err):
		err = ErrStale
	}
	return s.failed("remove", record.Key, err)
}

func (s *Store[T]) failed(verb, key string, err error) error {
	return fmt.Errorf("%s the record of %s %s: %w", verb, s.kind.Name, key, err)
}
