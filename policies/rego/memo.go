package rego

import (
	"crypto/sha256"
	"sync"
	"sync/atomic"

	"postern.dev/postern/policies/rego/internal/reads"
)

// These bound what is remembered.
const (
	maxEngineBytes  = 32 << 20
	maxProgramBytes = 256 << 10
	maxResultBytes  = 8 << 10
	// entryBytes is about what a key and its place in a map cost.
	entryBytes = 128
)

// A memoBudget gives each of an engine's programs an equal share of room, so that one
// whose results never come again cannot push out those of the others.
type memoBudget struct{ programs atomic.Int64 }

func (b *memoBudget) newMemo() *memo {
	b.programs.Add(1)
	return &memo{budget: b, entries: map[digest]memoEntry{}}
}

func (b *memoBudget) share() int { return min(maxProgramBytes, maxEngineBytes/int(b.programs.Load())) }

// A memo remembers one program's results by the parts of the input that it can read. The replicas of
// a workload differ in little that policies look at, so most of their reviews need no evaluation.
type memo struct {
	budget *memoBudget

	mutex   sync.RWMutex
	entries map[digest]memoEntry
	bytes   int
}

type memoEntry struct {
	template resultTemplate
	bytes    int
}

type digest [sha256.Size]byte

func digestOf(key *reads.Key) digest { return sha256.Sum256(key.Text) }

// get gives nil for an input that is new.
func (m *memo) get(key digest) resultTemplate {
	m.mutex.RLock()
	defer m.mutex.RUnlock()
	return m.entries[key].template
}

// put makes room by dropping entries at random. Dropping the least recently used would
// lose every one of them to a round of workloads that is just too large, such as an audit.
func (m *memo) put(key digest, template resultTemplate) {
	entry, share := memoEntry{template, entryBytes + template.size()}, m.budget.share()
	if entry.bytes > min(maxResultBytes, share) {
		return
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()

	m.drop(key)
	for other := range m.entries {
		if m.bytes+entry.bytes <= share {
			break
		}
		m.drop(other)
	}
	m.entries[key] = entry
	m.bytes += entry.bytes
}

func (m *memo) drop(key digest) {
	m.bytes -= m.entries[key].bytes
	delete(m.entries, key)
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
