// Package charset turns bytes into text, however an editor or a shell saved them. Start at [Decode].
package charset

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns text with "\n" line ends and no byte order mark. UTF-16 that starts with its mark becomes UTF-8, and any
// other bytes are taken to be UTF-8 already. An error quotes none of the data, which may be a secret.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}

	// No text has zero bytes, but UTF-32 and UTF-16 without a mark are full of them.
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("not UTF-8, or UTF-16 with a byte order mark; save the file as UTF-8")
	}

	// The decoder puts U+FFFD in place of half a character.
	if replacement := []byte("\uFFFD"); bytes.HasSuffix(text, replacement) && !bytes.HasSuffix(data, replacement) {
		return nil, errors.New("the UTF-16 text is cut short")
	}

	text = bytes.TrimSuffix(text, []byte("\x1a"))                // Windows' copy command ends a file so.
	for _, lineEnd := range []string{"\r\n", "\r", "\n\uFEFF"} { // Joining files leaves their marks behind.
		if bytes.Contains(text, []byte(lineEnd)) { // Replacing copies the text even if nothing is found.
			text = bytes.ReplaceAll(text, []byte(lineEnd), []byte("\n"))
		}
	}
	return text, nil
}

// ReadFile is [os.ReadFile] followed by [Decode].
func ReadFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}
