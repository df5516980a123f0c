package policies

import "sync"

// A CompileCache lets equal code be compiled once: within a set, and from one set to the next. So a change to one policy
// does not compile the code of all the others again. The zero value is ready, and safe for concurrent use. Nil keeps nothing.
type CompileCache struct {
	mutex sync.Mutex
	// recent has been asked for since the last sweep, and older only before it.
	recent, older map[any]any
}

// Compiled calls compile unless the cache has the key. The key must hold all that the result depends on, and be of a type
// that the caller owns. The result is shared, so it must never change, nor refer to a set. Errors are not kept.
func Compiled[T any](cache *CompileCache, key any, compile func() (T, error)) (T, error) {
	if cache == nil {
		return compile()
	}
	value, known := cache.find(key).(T)
	if !known {
		var err error
		if value, err = compile(); err != nil {
			return value, err
		}
	}
	cache.keep(key, value)
	return value, nil
}

func (c *CompileCache) find(key any) any {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if value, known := c.recent[key]; known {
		return value
	}
	return c.older[key]
}

func (c *CompileCache) keep(key, value any) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.recent == nil {
		c.recent = map[any]any{}
	}
	c.recent[key] = value
}

// Sweep forgets what has not been asked for since the last sweep.
func (c *CompileCache) Sweep() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.recent, c.older = nil, c.recent
}
