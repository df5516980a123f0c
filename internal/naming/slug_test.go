package naming_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/naming"
)

func TestSlug(t *testing.T) {
	for text, want := range map[string]string{
		"feat/A_b+c": "feat-a-b-c", "--é--x--": "x", "日本": "",
		strings.Repeat("a", 62) + "-b": strings.Repeat("a", 62),
	} {
		if got := naming.Slug(text); got != want {
			t.Errorf("Slug(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzUniqueSlug(f *testing.F) {
	for _, seed := range []string{"feat/a_b+c", "", "-", strings.Repeat("a", 55) + "-b", strings.Repeat("é", 100)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name := naming.UniqueSlug(text, "a", "b")
		if problems := validation.IsDNS1123Label(name); len(problems) > 0 || name == naming.UniqueSlug(text, "ab") {
			t.Errorf("%q is not distinct, or not valid: %v", name, problems)
		}
	})
}
