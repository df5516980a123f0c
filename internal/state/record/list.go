package record

import (
	"context"
	"errors"
	"fmt"
	"iter"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
)

// ErrBadToken refuses a listing's continue token.
var ErrBadToken = fault.Invalid.Errorf("the continue token is wrong or has expired: start from the first page")

// A Query narrows a listing and pages through it.
type Query struct {
	// Where holds the wanted values of fields from [Kind.Index].
	Where map[string]string
	// Limit is the size of a page. With none, all records come at once.
	Limit int
	// Continue is the previous page's token.
	Continue string
}

// A Page is one part of a listing.
type Page[T any] struct {
	Records []Record[T]
	// Unreadable records stand apart, so that one of them does not hide the rest.
	Unreadable []*UnreadableError
	// Continue is empty on the last page.
	Continue string
}

// List reads records in a stable order.
func (s *Store[T]) List(ctx context.Context, query Query) (Page[T], error) {
	list := s.system.collection().Snapshot
	if query.Limit > 0 {
		list = s.system.collection().List
	}
	secrets, err := list(ctx, kubeclient.ListOptions{LabelSelector: s.selector(query.Where), Limit: query.Limit, Continue: query.Continue})
	if query.Continue != "" && (apierrors.IsResourceExpired(err) || apierrors.IsBadRequest(err)) {
		return Page[T]{}, ErrBadToken
	}
	if err != nil {
		return Page[T]{}, fmt.Errorf("list %s records: %w", s.kind.Name, err)
	}

	page := Page[T]{Continue: secrets.Continue}
	for _, secret := range secrets.Items {
		record, err := s.decode(secret)
		if unreadable, ok := errors.AsType[*UnreadableError](err); ok {
			page.Unreadable = append(page.Unreadable, unreadable)
			continue
		}
		page.Records = append(page.Records, record)
	}
	return page, nil
}

// scanPageSize keeps [Store.After] from reading far past what its caller takes.
const scanPageSize = 100

// After yields, in order, the readable records whose keys come after key. It reads from the first record, since the apiserver
// can start nowhere else, but only as far as the caller takes. The keys must be DNS labels, for only those are stored in their own order.
func (s *Store[T]) After(ctx context.Context, key string, where map[string]string) iter.Seq2[Record[T], error] {
	return func(yield func(Record[T], error) bool) {
		for secret, err := range s.system.collection().All(ctx, kubeclient.ListOptions{LabelSelector: s.selector(where), Limit: scanPageSize}) {
			if err != nil {
				yield(Record[T]{}, fmt.Errorf("list %s records: %w", s.kind.Name, err))
				return
			}
			if secret.Annotations[keyAnnotation] <= key {
				continue
			}
			record, err := s.decode(secret)
			if err == nil && !yield(record, nil) {
				return
			}
		}
	}
}

func (s *Store[T]) selector(where map[string]string) string {
	selector := labels.Set(s.system.module.Labels())
	selector[kindLabel] = s.kind.Name
	for field, value := range where {
		selector[indexPrefix+field] = state.Hash(value)
	}
	return selector.String()
}
