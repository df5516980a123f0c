// Package record keeps the state of environments, stacks and pull requests in
// Secrets. Everything has a format version and is written by compare-and-swap.
// Start at [Records]; [Chunks] holds large values, and [Locks] has leases.
package record

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
)

var (
	// ErrStale means that a record was written or removed since it was read.
	ErrStale = fault.Conflict.Wrap(errors.New("it changed since it was read"))
	// ErrUnchanged, returned by the function given to [Records.Update], skips the write.
	ErrUnchanged = errors.New("the record needs no change")
)

// A Kind describes one family of records.
type Kind[T any] struct {
	// Name is a lower-case word that begins each Secret's name.
	Name string
	// Format is the version of T's JSON. A record of a newer one is refused.
	Format int
	// Index, if set, gives the fields that a [RecordQuery] can filter on.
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

// Store keeps values of one kind, each a small Secret in the system
// namespace. Every read goes to the cluster, and every write is a compare-and-swap.
type Store[T any] struct {
	shelf secretShelf
	kind  Kind[T]
}

// NewStore gives the module's records of one kind.
func NewStore[T any](client *kubeclient.Client, name naming.Module, kind Kind[T]) *Store[T] {
	return &Store[T]{shelf: secretShelf{client: client, module: name}, kind: kind}
}

// Get reads a record. One that is not there is no error: see [Record.Exists].
func (r *Store[T]) Get(ctx context.Context, key string) (Record[T], error) {
	secret, err := r.shelf.secrets().Get(ctx, r.secretName(key))
	if apierrors.IsNotFound(err) {
		return Record[T]{Key: key}, nil
	}
	if err != nil {
		return Record[T]{}, r.failed("read", key, err)
	}
	return r.decode(secret)
}

// Put stores a record if it is still as it was read, or still absent, and
// otherwise returns [ErrStale]. After any other error it may have been stored.
func (r *Store[T]) Put(ctx context.Context, record Record[T]) (Record[T], error) {
	secret, err := r.encode(record)
	if err != nil {
		return Record[T]{}, err
	}
	var stored *corev1.Secret
	if record.Exists() {
		stored, err = r.shelf.secrets().Update(ctx, secret)
	} else {
		stored, err = r.shelf.create(ctx, secret)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || (record.Exists() && apierrors.IsNotFound(err)) {
		err = ErrStale
	}
	if err != nil {
		return Record[T]{}, r.failed("write", record.Key, err)
	}
	record.Version = stored.ResourceVersion
	return record, nil
}

// Update reads a record, lets change edit its value, and stores it, starting
// again for as long as another writer gets in between. change may therefore
// run many times, even on the result of its own write whose answer was lost.
func (r *Store[T]) Update(ctx context.Context, key string, change func(*Record[T]) error) (Record[T], error) {
	for attempt := 0; ; attempt++ {
		record, err := r.Get(ctx, key)
		if err != nil {
			return Record[T]{}, err
		}
		if err := change(&record); errors.Is(err, ErrUnchanged) {
			return record, nil
		} else if err != nil {
			return Record[T]{}, err
		}
		if record, err = r.Put(ctx, record); !errors.Is(err, ErrStale) {
			return record, err
		}
		if err := state.Backoff(ctx, attempt); err != nil {
			return Record[T]{}, r.failed("write", key, err)
		}
	}
}

// Delete removes a record if it is still as it was read, and otherwise returns
// [ErrStale]. One that is already gone counts as removed.
func (r *Store[T]) Delete(ctx context.Context, record Record[T]) error {
	if !record.Exists() {
		return nil
	}
	err := r.shelf.secrets().Delete(ctx, r.secretName(record.Key), kubeclient.DeleteOptions{ResourceVersion: record.Version})
	switch {
	case err == nil, apierrors.IsNotFound(err):
		return nil
	case apierrors.IsConflict(err):
		err = ErrStale
	}
	return r.failed("remove", record.Key, err)
}

func (r *Store[T]) failed(verb, key string, err error) error {
	return fmt.Errorf("%s the record of %s %s: %w", verb, r.kind.Name, key, err)
}
