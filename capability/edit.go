package capability

import (
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// applyEdits carries the changes to a typed object over to stored, the JSON that it was decoded from; before is
// what it encoded to at first. Encoding the typed object instead would drop the fields that its type does not
// know, add those that it does not omit, and respell quantities and times. The result shares what did not change.
func applyEdits(stored, before map[string]any, typed metav1.Object) (map[string]any, error) {
	after, err := encode(typed)
	if err != nil || reflect.DeepEqual(before, after) {
		return stored, err
	}
	set, err := encodeSet(typed)
	if err != nil {
		return nil, err
	}
	return mergeFields(stored, before, after, set), nil
}

// merge applies the difference between before and after to stored. The value
// set is after without its unset fields.
func merge(stored, before, after, set any) any {
	if reflect.DeepEqual(before, after) {
		return stored
	}
	switch after := after.(type) {
	case map[string]any:
		return mergeFields(as[map[string]any](stored), as[map[string]any](before), after, as[map[string]any](set))
	case []any:
		return mergeElements(as[[]any](stored), as[[]any](before), after, as[[]any](set))
	}
	return after
}

func mergeFields(stored, before, after, set map[string]any) map[string]any {
	merged := make(map[string]any, len(stored))
	maps.Copy(merged, stored)
	for key := range before {
		if _, kept := after[key]; !kept {
			delete(merged, key)
		}
	}
	for key, value := range after {
		old, existed := before[key]
		_, isSet := set[key]
		switch {
		case existed && reflect.DeepEqual(old, value), !existed && !isSet:
		case value == nil && !isSet:
			delete(merged, key)
		default:
			merged[key] = merge(stored[key], old, value, set[key])
		}
	}
	return merged
}

func mergeElements(stored, before, after, set []any) []any {
	if len(set) != len(after) {
		set = after
	}
	if len(stored) != len(before) { // a type with its own encoding: nothing lines up
		return set
	}
	merged := make([]any, len(after))
	for i, origin := range origins(before, after) {
		if origin < 0 {
			merged[i] = set[i]
		} else {
			merged[i] = merge(stored[origin], before[origin], after[i], set[i])
		}
	}
	return merged
}

// origins says which element of before each element of after came from, or -1,
// so that unknown fields follow an element that was edited or moved.
func origins(before, after []any) []int {
	origin := slices.Repeat([]int{-1}, len(after))
	taken := make([]bool, len(before))
	// pair gives each element still without an origin the free one that scores highest, above zero.
	pair := func(score func(from, to int) int) {
		for to := range after {
			if origin[to] >= 0 {
				continue
			}
			best := 0
			for from := range before {
				if taken[from] {
					continue
				}
				if s := score(from, to); s > best {
					best, origin[to] = s, from
				}
			}
			if best > 0 {
				taken[origin[to]] = true
			}
		}
	}
	inPlace := func(from, to int) bool { return from == to && len(before) == len(after) }
	pair(func(from, to int) int { return count(inPlace(from, to) && reflect.DeepEqual(before[from], after[to])) })
	pair(func(from, to int) int { return count(reflect.DeepEqual(before[from], after[to])) })
	pair(func(from, to int) int {
		if !reflect.DeepEqual(nameOf(before[from]), nameOf(after[to])) {
			return 0
		}
		if shared := sharedFields(before[from], after[to]); shared > 0 {
			return 2*shared + count(inPlace(from, to))
		}
		return 0
	})
	// What is left was edited in place, unless it has a new name and nothing else in common.
	pair(func(from, to int) int {
		return count(inPlace(from, to) && (nameOf(after[to]) == nil || sharedFields(before[from], after[to]) > 0))
	})
	return origin
}

func nameOf(element any) any { return as[map[string]any](element)["name"] }

// sharedFields counts the equal fields, except the empty ones that a type gives every element.
func sharedFields(a, b any) (shared int) {
	for key, value := range as[map[string]any](a) {
		fields, isMap := value.(map[string]any)
		empty := value == nil || value == "" || isMap && len(fields) == 0
		shared += count(!empty && reflect.DeepEqual(value, as[map[string]any](b)[key]))
	}
	return shared
}

func count(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// as gives the zero V for JSON of another type.
func as[V any](value any) V {
	typed, _ := value.(V)
	return typed
}
