package events

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"postern.dev/postern/internal/document/clip"
)

const (
	maxTextRunes = 400
	maxLinkBytes = 1000
)

// code puts untrusted text in a code span, where it cannot mention, link
// or format. It stays on one line, so that none of it can begin a block or one
// of GitLab's quick actions.
func code(text string) string {
	text = oneLine(text)
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 || text == "" {
		text = " " + text + " "
	}
	return fence + text + fence
}

func oneLine(text string) string {
	visible := strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
	return clip.Runes(strings.Join(strings.Fields(visible), " "), maxTextRunes)
}

// safeURL gives an address that is safe in an autolink, or "". A preview's
// URL comes from the pull request's own manifests.
func safeURL(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil {
		return ""
	}
	var safe strings.Builder
	for _, b := range []byte(parsed.String()) {
		if b <= ' ' || b > '~' || strings.IndexByte("<>`\"\\", b) >= 0 {
			fmt.Fprintf(&safe, "%%%02X", b)
		} else {
			safe.WriteByte(b)
		}
	}
	if safe.Len() > maxLinkBytes {
		return ""
	}
	return safe.String()
}
