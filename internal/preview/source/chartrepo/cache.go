package chartrepo

import (
	"slices"
	"sync"
	"time"
)

const (
	maxCacheBytes   = 32 << 20
	maxCacheEntries = 256
	// maxCacheAge is how long a new version in a range, or a revoked password, can go unnoticed.
	maxCacheAge = 5 * time.Minute
)

// A cache holds the newest downloads, oldest first.
type cache struct {
	mu      sync.Mutex
	entries []cached
	bytes   int
}

type cached struct {
	key     string
	chart   Package
	expires time.Time
}

func (c *cache) get(key string, now time.Time) (Package, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range c.entries {
		if entry.key == key && now.Before(entry.expires) {
			return entry.chart, true
		}
	}
	return Package{}, false
}

func (c *cache) add(key string, chart Package, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries = append(c.entries, cached{key: key, chart: chart, expires: now.Add(maxCacheAge)})
	c.bytes += len(chart.Archive)
	for c.bytes > maxCacheBytes || len(c.entries) > maxCacheEntries || now.After(c.entries[0].expires) {
		c.bytes -= len(c.entries[0].chart.Archive)
		c.entries = slices.Delete(c.entries, 0, 1)
	}
}
