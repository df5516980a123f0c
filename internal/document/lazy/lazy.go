// Package lazy keeps work out of package initialisation, which every command and every cold start pays for. [Regexp] is all of it.
package lazy

import (
	"regexp"
	"sync"
	"testing"
)

// Regexp compiles an expression when it is first used. A long one, or one with a count such as {0,63}, takes as much as
// 100 KiB to compile. In a test it is compiled at once, so that a mistake in it cannot go unseen.
func Regexp(expression string) func() *regexp.Regexp {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
	if testing.Testing() {
		compiled()
	}
	return compiled
}
