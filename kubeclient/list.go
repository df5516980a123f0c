package kubeclient

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	defaultPageSize = 500
	maxListRestarts = 3
)

// ListOptions narrow a list and page through it.
type ListOptions struct {
	LabelSelector string
	FieldSelector string
	// Limit is the size of a page. The default is 500.
	Limit int
	// Continue is the previous page's token.
	Continue string
}

// A Page is one part of a list.
type Page[T metav1.Object] struct {
	Items []T
	// Continue is empty on the last page.
	Continue string
	// ResourceVersion is where a watch goes on from.
	ResourceVersion string
}

// List reads one page.
func (c Collection[T]) List(ctx context.Context, options ListOptions) (Page[T], error) {
	path, err := c.resource.Path(c.namespace)
	if err != nil {
		return Page[T]{}, err
	}
	body, err := c.client.call(ctx, Request{
		Path:   path,
		Header: http.Header{"Accept": {c.acceptList()}},
		Query: nonEmpty(map[string]string{
			"labelSelector": options.LabelSelector,
			"fieldSelector": options.FieldSelector,
			"limit":         strconv.Itoa(cmp.Or(options.Limit, defaultPageSize)),
			"continue":      options.Continue,
		}),
	})
	if err != nil {
		return Page[T]{}, err
	}
	list, err := c.decodeList(body)
	if err != nil {
		return Page[T]{}, fmt.Errorf("list %s: %w", c.resource.Plural, err)
	}
	return Page[T]{Items: list.Items, Continue: list.Metadata.Continue, ResourceVersion: list.Metadata.ResourceVersion}, nil
}

// All yields every object, holding one page at a time. An error ends it. A
// consumer that outlasts the list's token, some five minutes, gets an error
// for which IsResourceExpired is true.
func (c Collection[T]) All(ctx context.Context, options ListOptions) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for options := options; ; {
			page, err := c.List(ctx, options)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			if page.Continue == "" {
				return
			}
			options.Continue = page.Continue
		}
	}
}

// Snapshot reads every page into one, as of one moment. It starts again if the
// list's token expires on the way.
func (c Collection[T]) Snapshot(ctx context.Context, options ListOptions) (Page[T], error) {
	var whole Page[T]
	for restarts := 0; ; {
		page, err := c.List(ctx, options)
		if apierrors.IsResourceExpired(err) && restarts < maxListRestarts {
			restarts++
			whole.Items, options.Continue = nil, ""
			continue
		}
		if err != nil {
			return Page[T]{}, err
		}
		whole.Items, whole.ResourceVersion = append(whole.Items, page.Items...), page.ResourceVersion
		if page.Continue == "" {
			return whole, nil
		}
		options.Continue = page.Continue
	}
}

// Collect gives the items of a [Collection.Snapshot].
func (c Collection[T]) Collect(ctx context.Context, options ListOptions) ([]T, error) {
	whole, err := c.Snapshot(ctx, options)
	return whole.Items, err
}

func nonEmpty(parameters map[string]string) url.Values {
	query := url.Values{}
	for name, value := range parameters {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}
