package policies

import (
	"crypto/sha256"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/valyala/fastjson"

	"postern.dev/postern/policies/internal/reads"
)

// Bounds on the memo, which so holds 32 MiB at the very most.
const (
	memoEntries    = 4096
	maxMemoedBytes = 8 << 10
)

// A memo remembers results by the parts of the input that a program can read. The replicas of
// a workload differ in little that policies look at, so most of their reviews need no evaluation.
type memo struct {
	entries *lru.Cache[memoKey, *memoEntry]
	keys    sync.Pool
}

type memoKey struct {
	program *program
	shown   bool
	digest  [sha256.Size]byte
}

// A memoEntry is never edited once it is stored.
type memoEntry struct {
	result Result
	// blanks are those of the input that gave the result. The stencil gives that of any others; it is made when they first come.
	blanks  string
	stencil stencil
}

var nothingFound = new(memoEntry)

// A memoPlace is where one input belongs. That nothing was found holds for all inputs that differ
// only in what a message would have quoted, so it is kept under a wider key.
type memoPlace struct {
	nothing, something memoKey
	blanks             string
}

func newMemo() *memo {
	entries, _ := lru.New[memoKey, *memoEntry](memoEntries) // fails only for a size below one
	return &memo{entries: entries, keys: sync.Pool{New: func() any { return new(reads.Key) }}}
}

// lookup gives a nil entry for an input that is new.
func (m *memo) lookup(p *program, input *fastjson.Value) (*memoEntry, memoPlace) {
	key := m.keys.Get().(*reads.Key)
	defer m.keys.Put(key)
	key.Encode(p.reads, input, false)
	wide := memoKey{p, false, sha256.Sum256(key.Text)}
	if entry, found := m.entries.Get(wide); found || !p.shows {
		return entry, memoPlace{nothing: wide, something: wide}
	}
	key.Encode(p.reads, input, true)
	place := memoPlace{wide, memoKey{p, true, sha256.Sum256(key.Text)}, string(key.Blanks)}
	entry, _ := m.entries.Get(place.something)
	return entry, place
}

func (m *memo) storeNothing(place memoPlace) { m.entries.Add(place.nothing, nothingFound) }

func (m *memo) store(place memoPlace, entry *memoEntry) {
	if entry.result.size()+len(entry.blanks)+entry.stencil.size() <= maxMemoedBytes {
		m.entries.Add(place.something, entry)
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
