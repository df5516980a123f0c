// Package slug makes DNS labels of any text.
package slug

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const hashLength = 6

// Of makes text fit for a DNS label or a label's value: lower case, with one
// hyphen for each run of other characters, cut to 63 and trimmed. Different
// texts can have the same slug, and a slug can be empty.
func Of(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	return cut(strings.Join(words, "-"), validation.DNS1123LabelMaxLength)
}

// Unique makes a DNS label that reads like text and ends in a hash of the
// identity, so that what Of would merge stays distinct.
func Unique(text string, identity ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", identity))
	hash := hex.EncodeToString(sum[:])[:hashLength]
	slug := strings.TrimSuffix(Of(text), "-"+hash)
	slug = cut(slug, validation.DNS1123LabelMaxLength-hashLength-1)
	return strings.TrimPrefix(slug+"-"+hash, "-")
}

func cut(slug string, length int) string {
	return strings.TrimRight(slug[:min(len(slug), length)], "-")
}
