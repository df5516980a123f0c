package document

import (
	"bytes"
	"unicode/utf8"

	"postern.dev/postern/internal/document/charset"
	"postern.dev/postern/internal/fault"
)

// Text returns a file as valid UTF-8, with "\n" line ends and no byte order mark.
func Text(file string, data []byte) ([]byte, error) {
	if len(data) > MaxBytes {
		return nil, fault.TooLarge.Errorf("%s: larger than %d MiB", file, MaxBytes>>20)
	}
	text, err := charset.Decode(data)
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w", file, err)
	}

	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) {
			return nil, invalid(file, number, "not UTF-8 or UTF-16 text; save the file as UTF-8")
		}
	}
	return text, nil
}
