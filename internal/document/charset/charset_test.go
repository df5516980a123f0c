package charset_test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"postern.dev/postern/internal/document/charset"
	"postern.dev/postern/internal/fault/must"
)

const clean = "héllo\nworld 🌍\n"

func savedAs(t *testing.T, e encoding.Encoding) string {
	t.Helper()
	return must.Get(e.NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n")))(t)
}

func TestOrdinaryWaysOfSavingReadTheSame(t *testing.T) {
	for name, saved := range map[string]string{
		"clean":          clean,
		"UTF-8 and mark": savedAs(t, unicode.UTF8BOM),
		"UTF-16LE":       savedAs(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":       savedAs(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"joined files":   "\uFEFFhéllo\r\n\uFEFFworld 🌍\r\n\x1a",
	} {
		if got, err := charset.Decode([]byte(saved)); string(got) != clean || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestOtherEncodingsAreRefusedWithAdvice(t *testing.T) {
	const advice = "not UTF-8, or UTF-16 with a byte order mark; save the file as UTF-8"
	for saved, want := range map[string]string{
		savedAs(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)): advice,
		savedAs(t, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)):    advice,
		savedAs(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)):          advice,
		savedAs(t, utf32.UTF32(utf32.BigEndian, utf32.UseBOM)):             advice,
		"\xff\xfea\x00b": "the UTF-16 text is cut short",
	} {
		if _, err := charset.Decode([]byte(saved)); err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", saved, err, want)
		}
	}
}
