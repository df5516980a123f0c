package slug_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/slug"
)

func TestOf(t *testing.T) {
	for text, want := range map[string]string{
		"feat/A_b+c": "feat-a-b-c", "--é--x--": "x", "日本": "",
		strings.Repeat("a", 62) + "-b": strings.Repeat("a", 62),
	} {
		if got := slug.Of(text); got != want {
			t.Errorf("Of(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzUnique(f *testing.F) {
	for _, seed := range []string{"feat/a_b+c", "", "-", strings.Repeat("a", 55) + "-b", strings.Repeat("é", 100)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name := slug.Unique(text, "a", "b")
		if problems := validation.IsDNS1123Label(name); len(problems) > 0 || name == slug.Unique(text, "ab") {
			t.Errorf("%q is not distinct, or not valid: %v", name, problems)
		}
	})
}
