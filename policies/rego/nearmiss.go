package rego

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// nearMiss gives the known name that a name is a slip of the pen for, or "". It is sparing, since most names are
// their author's to choose: batch is no slip for match, nor path for patch.
func nearMiss(name string, known ...string) string {
	written := strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(name))
	for _, candidate := range known {
		meant := strings.ToLower(candidate)
		if name == candidate || written == "" || written[0] != meant[0] || slices.Contains(ordinaryWords, written) {
			continue
		}
		distance := levenshtein.ComputeDistance(written, meant)
		if distance <= 1 || distance == 2 && sameLetters(written, meant) || written == meant+"es" {
			return candidate
		}
	}
	return ""
}

// ordinaryWords are one letter away from a rule's name or a key.
var ordinaryWords = []string{"path", "math", "march", "warm"}

func sameLetters(a, b string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
}
