package policies_test

import (
	"errors"
	"strings"
	"testing"

	"postern.dev/postern/policies"
)

func TestACompileCacheKeepsWhatTheLastSetUsed(t *testing.T) {
	t.Parallel()
	var cache policies.CompileCache
	for _, set := range []struct{ uses, compiles string }{
		{"a b a broken", "a b broken"},
		{"a c broken", "c broken"},
		{"a b c", "b"},
	} {
		var compiled []string
		for key := range strings.FieldsSeq(set.uses) {
			code, err := policies.Compiled(&cache, key, func() (string, error) {
				compiled = append(compiled, key)
				if key == "broken" {
					return "", errors.New(key)
				}
				return "code of " + key, nil
			})
			if (err != nil) != (key == "broken") || err == nil && code != "code of "+key {
				t.Errorf("%s gave %q and the error %v", key, code, err)
			}
		}
		if got := strings.Join(compiled, " "); got != set.compiles {
			t.Errorf("a set of %q compiled %q, want %q", set.uses, got, set.compiles)
		}
		cache.Sweep()
	}
}
