package forge

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"net/url"
	"strconv"
	"strings"
)

const (
	pageSize = 100
	maxPages = 100
)

// pages yields each page of a listing, or an error and then no more. It counts
// the pages itself, so that no address from an answer is ever given the token.
func pages[Page any](ctx context.Context, r *rest, c call) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		query := url.Values{"per_page": {strconv.Itoa(pageSize)}}
		maps.Copy(query, c.query)
		c.query = query
		for number := 1; number <= maxPages; number++ {
			query.Set("page", strconv.Itoa(number))
			page, header, err := fetchWithHeader[Page](ctx, r, c)
			more := strings.Contains(header.Get("Link"), `rel="next"`) || header.Get("X-Next-Page") != ""
			if !yield(page, err) || err != nil || !more {
				return
			}
		}
		var none Page
		yield(none, r.failed(c, fmt.Errorf("it lists more than %d items", maxPages*pageSize)))
	}
}

// items yields each item of a listing whose pages are arrays, converted.
func items[Wire, Item any](ctx context.Context, r *rest, c call, convert func(Wire) Item) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for page, err := range pages[[]Wire](ctx, r, c) {
			if err != nil {
				var none Item
				yield(none, err)
				return
			}
			for _, item := range page {
				if !yield(convert(item), nil) {
					return
				}
			}
		}
	}
}

func collect[Item any](listing iter.Seq2[Item, error]) ([]Item, error) {
	var all []Item
	for item, err := range listing {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// A change is a file's name, and its former name if it moved.
type change struct{ path, former string }

// touches stops at the first wanted change, and says how many it saw if there is none.
func touches(changes iter.Seq2[change, error], wanted func(string) bool) (found bool, seen int, err error) {
	for changed, err := range changes {
		if err != nil {
			return false, seen, err
		}
		if wanted(changed.path) || changed.former != "" && wanted(changed.former) {
			return true, seen, nil
		}
		seen++
	}
	return false, seen, nil
}
