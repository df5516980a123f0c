package rego

import (
	"maps"
	"math/rand/v2"
	"slices"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// A vocabulary is small, so that inputs often differ in just one place, which is what would expose an unsound key.
type vocabulary struct {
	random  *rand.Rand
	keys    []string
	scalars []any
}

func (v vocabulary) value(depth int) any {
	switch kind := v.random.IntN(8); {
	case depth == 0 || kind == 0:
		return pick(v.random, v.scalars...)
	case kind < 3:
		return []any{v.value(depth - 1), v.value(depth - 1)}[:v.random.IntN(3)]
	}
	object := map[string]any{}
	for range 4 {
		object[pick(v.random, v.keys...)] = v.value(depth - 1)
	}
	return object
}

// edited returns a copy that differs in one place.
func (v vocabulary) edited(value any, depth int) any {
	stop := v.random.IntN(7) == 0
	switch value := value.(type) {
	case map[string]any:
		copied := maps.Clone(value)
		if len(value) == 0 || stop {
			copied[pick(v.random, v.keys...)] = v.value(max(depth-1, 0))
		} else if key := pick(v.random, slices.Sorted(maps.Keys(value))...); v.random.IntN(12) == 0 {
			delete(copied, key)
		} else {
			copied[key] = v.edited(value[key], depth-1)
		}
		return copied
	case []any:
		if len(value) == 0 {
			break
		}
		copied, i := slices.Clone(value), v.random.IntN(len(value))
		if stop {
			return append(copied, value[i]) // equal members are what sets and conflicts turn on
		}
		copied[i] = v.edited(value[i], depth-1)
		return copied
	}
	return v.value(v.random.IntN(max(depth, 0) + 1))
}
