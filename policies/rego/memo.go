package rego

import (
	"crypto/sha256"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/valyala/fastjson"

	"postern.dev/postern/policies/rego/internal/reads"
)

// These bounds keep a memo under 32 MiB.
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
	program *Program
	shown   bool
	digest  [sha256.Size]byte
}

// A memoEntry is never edited once it is stored.
type memoEntry struct {
	result outcome
	// texts are what stood in the placeholders of the input that gave the result.
	// The template gives the result for any other texts, and is made when the first of those comes.
	texts    string
	template resultTemplate
}

var nothingFound = new(memoEntry)

// A memoPlace has the two keys of one input. An empty result holds for all inputs that differ only
// in what a message would have quoted, so its key leaves that out. Any other result needs the full key.
type memoPlace struct {
	nothing, something memoKey
	texts              string
}

func newMemo() *memo {
	entries, _ := lru.New[memoKey, *memoEntry](memoEntries) // fails only for a size below one
	return &memo{entries: entries, keys: sync.Pool{New: func() any { return new(reads.Key) }}}
}

// lookup gives a nil entry for an input that is new.
func (m *memo) lookup(p *Program, input *fastjson.Value) (*memoEntry, memoPlace) {
	key := m.keys.Get().(*reads.Key)
	defer m.keys.Put(key)
	key.Encode(p.reads, input, false)
	wide := memoKey{p, false, sha256.Sum256(key.Text)}
	if entry, found := m.entries.Get(wide); found || !p.shows {
		return entry, memoPlace{nothing: wide, something: wide}
	}
	key.Encode(p.reads, input, true)
	place := memoPlace{wide, memoKey{p, true, sha256.Sum256(key.Text)}, string(key.Copied)}
	entry, _ := m.entries.Get(place.something)
	return entry, place
}

func (m *memo) storeNothing(place memoPlace) { m.entries.Add(place.nothing, nothingFound) }

func (m *memo) store(place memoPlace, entry *memoEntry) {
	if entry.result.size()+len(entry.texts)+entry.template.size() <= maxMemoedBytes {
		m.entries.Add(place.something, entry)
	}
}

// overhead is about what a value costs beyond its text.
const overhead = 48

func (o outcome) size() (bytes int) {
	for _, finding := range o.findings {
		bytes += 2*overhead + len(finding.Message) + len(finding.Field)
	}
	for _, e := range o.patch {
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
