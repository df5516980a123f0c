package policies

import (
	"crypto/sha256"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/valyala/fastjson"
)

// Bounds on the memo, which so holds 32 MiB at the very most.
const (
	memoEntries    = 4096
	maxMemoedBytes = 8 << 10
)

// A memo remembers results by the parts of the input that a program can read. The replicas of
// a workload differ in little that policies look at, so most of their reviews need no evaluation.
type memo struct {
	results *lru.Cache[memoKey, Result]
	buffers sync.Pool
}

type memoKey struct {
	program *program
	shown   bool
	digest  [sha256.Size]byte
}

// memoKeys are one input's keys. That nothing was found holds for all inputs that differ only in
// what a message would have quoted, such as a container's name, so it is kept under a wider key.
type memoKeys struct{ nothing, something memoKey }

func newMemo() *memo {
	results, _ := lru.New[memoKey, Result](memoEntries) // fails only for a size below one
	return &memo{results: results, buffers: sync.Pool{New: func() any { return new([]byte) }}}
}

func (m *memo) lookup(p *program, input *fastjson.Value) (result Result, keys memoKeys, found bool) {
	keys.nothing = m.key(p, input, false)
	keys.something = keys.nothing
	if result, found = m.results.Get(keys.nothing); found || !p.shows {
		return result, keys, found
	}
	keys.something = m.key(p, input, true)
	result, found = m.results.Get(keys.something)
	return result, keys, found
}

func (m *memo) key(p *program, input *fastjson.Value, shown bool) memoKey {
	buffer := m.buffers.Get().(*[]byte)
	defer m.buffers.Put(buffer)
	*buffer = p.reads.AppendKey((*buffer)[:0], input, shown)
	return memoKey{p, shown, sha256.Sum256(*buffer)}
}

func (m *memo) store(keys memoKeys, result Result, empty bool) {
	switch {
	case empty:
		m.results.Add(keys.nothing, result)
	case result.size() <= maxMemoedBytes:
		m.results.Add(keys.something, result)
	}
}

// overhead is about what a value costs beyond its text.
const overhead = 48

func (r Result) size() (bytes int) {
	for _, list := range [...][]Violation{r.Denials, r.Warnings} {
		for _, violation := range list {
			bytes += overhead + len(violation.Message) + len(violation.Field)
		}
	}
	for _, e := range r.Patch {
		bytes += overhead*len(e.path) + len(e.pointer()) + valueSize(e.value)
	}
	return bytes
}

func valueSize(value any) int {
	bytes := overhead
	switch value := value.(type) {
	case string:
		bytes += len(value)
	case []any:
		for _, item := range value {
			bytes += valueSize(item)
		}
	case map[string]any:
		for key, item := range value {
			bytes += len(key) + valueSize(item)
		}
	}
	return bytes
}
