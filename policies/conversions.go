package policies

import (
	"slices"
	"sync"
)

// Conversions remember what a request or a cluster object has been converted to, so that each engine
// converts it once however many policies read it. The zero value is ready, and safe for concurrent use.
type Conversions struct {
	mutex sync.Mutex
	known []*conversion // too few for a map to pay
}

type conversion struct {
	key, value any
	err        error
	once       sync.Once
}

// An ExpiringKey is for a conversion that may outlive its use, as that of a cluster object outlives a reload of the policies.
// Once it has expired, it is dropped when a key is next found missing.
type ExpiringKey interface{ Expired() bool }

// Convert calls convert the first time that it meets a key, and gives that result ever after.
// As with a context's values, a key is comparable and of a type that the caller owns.
func Convert[T any](conversions *Conversions, key any, convert func() (T, error)) (T, error) {
	entry := conversions.entry(key)
	entry.once.Do(func() { entry.value, entry.err = convert() })
	return entry.value.(T), entry.err
}

func (c *Conversions) has(key any) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.find(key) != nil
}

func (c *Conversions) entry(key any) *conversion {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	entry := c.find(key)
	if entry == nil {
		entry = &conversion{key: key}
		c.known = append(c.known, entry)
	}
	return entry
}

// find gives nil for a key that is missing. The caller holds the mutex.
func (c *Conversions) find(key any) *conversion {
	for _, entry := range c.known {
		if entry.key == key {
			return entry
		}
	}
	c.known = slices.DeleteFunc(c.known, func(entry *conversion) bool {
		expiring, ok := entry.key.(ExpiringKey)
		return ok && expiring.Expired()
	})
	return nil
}
