package provider

import (
	"context"
	"net/http"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"postern.dev/postern/policies/rego"
)

// ExternalData answers Rego's external_data. A failure is part of the answer, for the template to judge.
// As in Gatekeeper, cached items come first, and the status is 0 if the provider was not asked.
func (ps Providers) ExternalData(ctx context.Context, name string, keys []string) rego.ExternalResponse {
	result := rego.ExternalResponse{Responses: [][2]any{}, Errors: [][2]any{}}
	if len(keys) == 0 {
		return result
	}
	provider, err := ps.Find(name)
	if err != nil {
		return rego.ExternalResponse{StatusCode: http.StatusBadRequest, SystemError: err.Error()}
	}

	items, missing := provider.cache.lookup(keys)
	if len(missing) > 0 {
		response, err := provider.Ask(ctx, missing)
		if err != nil {
			return rego.ExternalResponse{StatusCode: http.StatusInternalServerError, SystemError: err.Error()}
		}
		provider.cache.store(response)
		items = append(items, response.Items...)
		result.StatusCode, result.SystemError = response.status, response.SystemError
	}
	for _, item := range items {
		if item.Error != "" {
			result.Errors = append(result.Errors, [2]any{item.Key, item.Error})
		} else {
			result.Responses = append(result.Responses, [2]any{item.Key, item.Value})
		}
	}
	return result
}

// These bounds keep a provider's cache under 64 MiB.
const (
	cacheEntries   = 2048
	maxCachedBytes = 32 << 10
)

// A cache keeps items for a while. It checks their age when they are read, so it needs no goroutine.
type cache struct {
	ttl   time.Duration
	items *lru.Cache[string, cached]
}

type cached struct {
	item     Item
	received time.Time
}

func newCache(ttl time.Duration) *cache {
	items, _ := lru.New[string, cached](cacheEntries) // fails only for a size below one
	return &cache{ttl: ttl, items: items}
}

func (c *cache) lookup(keys []string) (items []Item, missing []string) {
	for _, key := range keys {
		if entry, found := c.items.Get(key); found && time.Since(entry.received) < c.ttl {
			items = append(items, entry.item)
		} else {
			missing = append(missing, key)
		}
	}
	return items, missing
}

// store keeps nothing of an answer with a system error, since the items alone would later look like a success.
func (c *cache) store(response Response) {
	if c.ttl <= 0 || response.SystemError != "" {
		return
	}
	// The monotonic clock may stand still while Lambda freezes the process.
	now := time.Now().Round(0)
	for _, item := range response.Items {
		if len(item.Key)+len(item.Value)+len(item.Error) <= maxCachedBytes {
			c.items.Add(item.Key, cached{item, now})
		}
	}
}
