package record

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
)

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
	selector := labels.Set(s.system.module.Labels())
	selector[kindLabel] = s.kind.Name
	for field, value := range query.Where {
		selector[indexPrefix+field] = state.Hash(value)
	}
	list := s.system.collection().Snapshot
	if query.Limit > 0 {
		list = s.system.collection().List
	}
	secrets, err := list(ctx, kubeclient.ListOptions{LabelSelector: selector.String(), Limit: query.Limit, Continue: query.Continue})
	if query.Continue != "" && (apierrors.IsResourceExpired(err) || apierrors.IsBadRequest(err)) {
		return Page[T]{}, fault.Invalid.Errorf("the continue token is wrong or has expired: start from the first page")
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
