package document

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"postern.dev/postern/internal/fault"
)

const byteOrderMark = "\uFEFF"

// Text returns a file as UTF-8 with "\n" line ends and no byte order mark. It
// reads UTF-8, UTF-16 and UTF-32. The result may share memory with data.
func Text(file string, data []byte) ([]byte, error) {
	if len(data) > MaxBytes {
		return nil, fault.TooLarge.Errorf("%s: larger than %d MiB", file, MaxBytes>>20)
	}
	if wide, width := wideEncoding(data); wide != nil {
		decoded, err := wide.NewDecoder().Bytes(data)
		if err != nil || len(data)%width != 0 {
			return nil, invalid(file, lineAt(decoded, len(decoded)), "the UTF-%d text is cut short", width*8)
		}
		data = decoded
	}
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	data = bytes.TrimSuffix(data, []byte("\x1a")) // Windows' copy command ends a file so.
	data = replace(data, "\r\n", "\n")
	data = replace(data, "\r", "\n")
	data = replace(data, "\n"+byteOrderMark, "\n") // Left by joining files.
	if !utf8.Valid(data) {
		return nil, invalid(file, lineAt(data, firstInvalid(data)), "not UTF-8 or UTF-16 text; save the file as UTF-8")
	}
	return data, nil
}

// wideEncoding recognises UTF-16 and UTF-32 by their mark, or by the zero bytes
// of an ASCII first character. It also returns the bytes in a code unit.
func wideEncoding(data []byte) (encoding.Encoding, int) {
	head := string(data[:min(len(data), 4)])
	switch {
	case len(head) < 2:
		return nil, 1
	case head == "\xff\xfe\x00\x00", head[1:] == "\x00\x00\x00":
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), 4
	case len(head) == 4 && head[:2] == "\x00\x00":
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), 4
	case head[:2] == "\xff\xfe", head[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), 2
	case head[:2] == "\xfe\xff", head[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), 2
	}
	return nil, 1
}

// replace is bytes.ReplaceAll without the copy when nothing matches.
func replace(data []byte, from, to string) []byte {
	if !bytes.Contains(data, []byte(from)) {
		return data
	}
	return bytes.ReplaceAll(data, []byte(from), []byte(to))
}

func firstInvalid(data []byte) int {
	for offset := 0; offset < len(data); {
		r, size := utf8.DecodeRune(data[offset:])
		if r == utf8.RuneError && size == 1 {
			return offset
		}
		offset += size
	}
	return len(data)
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:max(0, min(offset, len(text)))], []byte("\n"))
}
