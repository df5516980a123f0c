package cel

import (
	"testing"

	celgo "github.com/google/cel-go/cel"
)

// CountUses counts, until the test ends, how often the environments that all others extend are asked for.
func CountUses(t *testing.T) *int {
	uses := new(int)
	for _, e := range []*Environment{Base, Admission, WithParams} {
		build := e.env
		e.env = func() *celgo.Env {
			*uses++
			return build()
		}
		t.Cleanup(func() { e.env = build })
	}
	return uses
}
