package rego

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"

	"postern.dev/postern/policies"
)

// agreeOnRandomSet takes one set through a sequence of reviews, each of which only the policies for its kind judge.
func agreeOnRandomSet(t *testing.T, source rand.Source, reviews int) (compiled bool, found int) {
	t.Helper()
	scalars := []any{"a", "b", "ab", "ba", "", `"`, json.Number("1"), json.Number("0"), true, false, nil}
	v := vocabulary{rand.New(source), []string{"a", "b", "c"}, scalars}
	set, text, err := randomSet(v)
	if err != nil {
		return false, 0
	}
	plain := plainEvaluator{}
	var object map[string]any
	for step := range reviews {
		switch {
		case step%20 == 0:
			object = map[string]any{"a": v.value(3), "b": v.value(3), "c": v.value(2), "s": v.value(0), "t": v.value(0)}
		case step%3 == 0:
			object[pick(v.random, "s", "t")] = pick(v.random, "a", "b", "ab", "ba", "1")
		default:
			object = v.edited(object, 3).(map[string]any)
		}
		kind := pick(v.random, reviewKinds...)
		routed := &policies.Set{Policies: slices.DeleteFunc(slices.Clone(set.Policies), func(policy *policies.Policy) bool {
			return !slices.Contains(policy.Rules[0].Kinds, kind)
		})}
		found += plain.agree(t, routed, map[string]any{"kind": map[string]any{"kind": kind}, "object": object}, text)
	}
	return true, found
}

func TestShortcutsAgreeOnRandomPolicies(t *testing.T) {
	t.Parallel()
	var compiled, found int
	const sets = 300
	for seed := range uint64(sets) {
		ok, findings := agreeOnRandomSet(t, rand.NewPCG(seed, 1), 60)
		if ok {
			compiled++
		}
		found += findings
	}
	t.Logf("%d of %d sets compiled, with %d findings", compiled, sets, found)
	if compiled < sets/2 || found < 5*compiled {
		t.Errorf("the test has grown weak: %d of %d sets compiled, with %d findings", compiled, sets, found)
	}
}

// choices makes each random choice of one byte, so that a small change by the fuzzer is a small change in the policies.
type choices struct {
	bytes []byte
	then  rand.Source
}

func (c *choices) Uint64() uint64 {
	if len(c.bytes) == 0 {
		return c.then.Uint64()
	}
	next := c.bytes[0]
	c.bytes = c.bytes[1:]
	return uint64(next) * 0x0101010101010101
}

func FuzzShortcuts(f *testing.F) {
	for seed := range uint64(8) {
		bytes := make([]byte, 64)
		_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(bytes) // it never fails
		f.Add(bytes, seed)
	}
	f.Fuzz(func(t *testing.T, bytes []byte, seed uint64) {
		agreeOnRandomSet(t, &choices{bytes, rand.NewPCG(seed, 1)}, 40)
	})
}
