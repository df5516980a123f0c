package forge

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const (
	pageSize = 100
	maxPages = 100
)

// A visitor is called with each value of a listing, until it says to stop or fails.
type visitor[T any] func(T) (stop bool, err error)

// walkPages visits the pages of a listing, and reports whether the visitor stopped it. It numbers
// the pages itself instead of following links, so that an answer cannot send the token elsewhere.
func walkPages[Page any](ctx context.Context, r *rest, c call, visit visitor[Page]) (stopped bool, err error) {
	query := url.Values{"per_page": {strconv.Itoa(pageSize)}}
	maps.Copy(query, c.query)
	c.query = query
	for number := 1; number <= maxPages; number++ {
		query.Set("page", strconv.Itoa(number))
		page, header, err := fetchWithHeader[Page](ctx, r, c)
		if err != nil {
			return false, err
		}
		if stop, err := visit(page); stop || err != nil || !hasNextPage(header) {
			return stop, err
		}
	}
	return false, r.failed(c, fmt.Errorf("it lists more than %d items", maxPages*pageSize))
}

func hasNextPage(header http.Header) bool {
	return strings.Contains(header.Get("Link"), `rel="next"`) || header.Get("X-Next-Page") != ""
}

// walkItems is walkPages for a listing whose pages are arrays. It visits each item.
func walkItems[Item any](ctx context.Context, r *rest, c call, visit visitor[Item]) (stopped bool, err error) {
	return walkPages(ctx, r, c, func(page []Item) (bool, error) {
		for _, item := range page {
			if stop, err := visit(item); stop || err != nil {
				return stop, err
			}
		}
		return false, nil
	})
}

// listPullRequests reads a whole listing, or returns none of it.
func listPullRequests[Item interface{ in(repo string) PullRequest }](ctx context.Context, r *rest, c call) ([]PullRequest, error) {
	var pulls []PullRequest
	_, err := walkItems(ctx, r, c, func(item Item) (bool, error) {
		pulls = append(pulls, item.in(c.repo))
		return false, nil
	})
	if err != nil {
		return nil, err
	}
	return pulls, nil
}
