// Package clip shortens a message to a limit, and marks the cut with an ellipsis. It never splits a character.
package clip

import "strings"

const ellipsis = "…"

// Bytes keeps at most limit bytes of the text. The ellipsis comes on top of them.
func Bytes(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + ellipsis
}

// Runes gives at most limit characters, of which the ellipsis is one.
func Runes(text string, limit int) string {
	runes := []rune(text)
	if len(runes) <= limit {
		return text
	}
	return string(runes[:limit-1]) + ellipsis
}
