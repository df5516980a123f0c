package load

import (
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

func TestALoneSourceKeepsNoParsedContentAndStillReloads(t *testing.T) {
	t.Parallel()
	folder := writeTree(t, t.TempDir(), map[string]string{"p.rego": denying("p", "first")})
	loader := must.Get(New(t.Context(), Options{Sources: []string{folder}}))(t)
	_, err := Compile(policies.Settings{}, loader.serving...)
	wantError(t, err, "its content has been released")

	const broken = "package p\ndeny contains unknown"
	for _, step := range []struct{ text, want string }{
		{broken, "first"}, {denying("p", "first"), "first"}, {denying("p", "second"), "second"}, {denying("p", "first"), "first"},
	} {
		writeTree(t, folder, map[string]string{"p.rego": step.text})
		err := loader.Reload(t.Context())
		if got := serving(t, loader); got != step.want || (err != nil) != (step.text == broken) {
			t.Errorf("with %q it denies %q, want %q; the error is %v", step.text, got, step.want, err)
		}
	}
}
