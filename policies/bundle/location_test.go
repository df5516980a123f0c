package bundle

import (
	"strings"
	"testing"

	"postern.dev/postern/internal/fault"
)

func FuzzParseLocation(f *testing.F) {
	for _, seed := range []string{
		"builtin:baseline", "builtin:", "a/b", "oci://example.com/a:1", "http://example.com/b",
		"https://me:pw@example.com", "http://[::1]:1/?token=a", "://",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseLocation(text, nil)
		switch {
		case err != nil && fault.KindOf(err) != fault.Invalid:
			t.Errorf("%q gave an error of another kind: %v", text, err)
		case err == nil && (parsed.local == nil) == (parsed.remote == nil):
			t.Errorf("%q is both local and remote, or neither", text)
		case err == nil && parsed.remote != nil && !strings.Contains(parsed.name, "://"):
			t.Errorf("%q is named %q", text, parsed.name)
		}
	})
}
