package reads

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"
)

// maxKeyBytes keeps a key from costing much more than an evaluation that would have stopped early.
const maxKeyBytes = 16 << 10

// A Key is a digest of what an expression reads of some inputs. Keys of two expressions cannot be compared.
type Key [sha256.Size]byte

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// Key is false if the inputs have none: if what is read is large, is not JSON, or would be listed in no fixed order.
func (r *Reads) Key(inputs interpreter.Activation) (Key, bool) {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)

	e.text, e.listsInOrder = e.text[:0], r.listsInOrder
	for _, input := range r.inputs {
		value, found := inputs.ResolveName(input.name)
		if !found || !e.value(value, input.shape) {
			return Key{}, false
		}
	}
	return sha256.Sum256(e.text), true
}

// An encoder starts each value with its type and a number, and the shape says what follows. So two texts are equal
// only if the values agree in that shape.
type encoder struct {
	text         []byte
	listsInOrder bool
}

func (e *encoder) value(value any, s *shape) bool {
	switch value := value.(type) {
	case map[string]any:
		return e.size('{', len(value), s) && e.fields(value, s.fields) && (s.items == nil || e.members(value, s.values))
	case []any:
		return e.size('[', len(value), s) && (s.items == nil || e.items(value, s.items))
	case string:
		if s.items == nil {
			return e.size('"', len(value), s)
		}
		return e.string(value)
	case bool:
		if value {
			return e.number('b', 1, s)
		}
		return e.number('b', 0, s)
	case int64:
		return e.number('i', uint64(value), s)
	case float64:
		return e.number('f', math.Float64bits(value), s)
	case nil, types.Null:
		return e.start('n', 0)
	}
	return false
}

func (e *encoder) start(kind byte, number uint64) bool {
	e.text = binary.AppendUvarint(append(e.text, kind), number)
	return len(e.text) <= maxKeyBytes
}

func (e *encoder) number(kind byte, bits uint64, s *shape) bool {
	if s.items == nil {
		bits = 0
	}
	return e.start(kind, bits)
}

func (e *encoder) size(kind byte, size int, s *shape) bool {
	if s.items == nil {
		size = min(size, 1)
	}
	return e.start(kind, uint64(size)) && len(e.text)+size <= maxKeyBytes
}

func (e *encoder) string(text string) bool {
	if !e.size('"', len(text), whole) {
		return false
	}
	e.text = append(e.text, text...)
	return true
}

func (e *encoder) items(list []any, s *shape) bool {
	for _, item := range list {
		if !e.value(item, s) {
			return false
		}
	}
	return true
}

func (e *encoder) fields(object map[string]any, fields []field) bool {
	for _, f := range fields {
		value, present := object[f.name]
		if !present {
			e.text = append(e.text, '-')
		} else if !e.value(value, f.shape) {
			return false
		}
	}
	return true
}

// members writes every key, and its value unless the shape is nil.
func (e *encoder) members(object map[string]any, values *shape) bool {
	if e.listsInOrder && len(object) > 1 {
		return false
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if !e.string(key) || values != nil && !e.value(object[key], values) {
			return false
		}
	}
	return true
}
