package naming

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const hashLength = 6

// Slug makes text fit for a DNS label or a label's value: lower case, with one
// hyphen for each run of other characters, cut to 63 and trimmed. Different
// texts can have the same slug, and a slug can be empty.
func Slug(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	return cut(strings.Join(words, "-"), validation.DNS1123LabelMaxLength)
}

// UniqueSlug makes a DNS label that reads like text and ends in a hash of the
// identity, so that what Slug would merge stays distinct.
func UniqueSlug(text string, identity ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", identity))
	hash := hex.EncodeToString(sum[:])[:hashLength]
	slug := strings.TrimSuffix(Slug(text), "-"+hash)
	slug = cut(slug, validation.DNS1123LabelMaxLength-hashLength-1)
	return strings.TrimPrefix(slug+"-"+hash, "-")
}

func cut(slug string, length int) string {
	return strings.TrimRight(slug[:min(len(slug), length)], "-")
}
