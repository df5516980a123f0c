package load

import (
	"os"
	"path/filepath"
	"testing"

	"postern.dev/postern/internal/fault/must"
)

func TestAReloadThatReusesCodeGivesWhatAFreshStartDoes(t *testing.T) {
	t.Parallel()
	const schema = "{type: object, properties: {size: {type: integer}}}"
	reads := echoTemplate(schema, says("input.parameters.size"))
	conflicts := echoTemplate(schema, says("f(1)")+"\n      f(_) = 1 { true }\n      f(_) = 2 { true }")
	folder := t.TempDir()
	var loader *Loader
	var last string
	for _, files := range []map[string]string{
		{"t.yaml": reads, "c.yaml": echoConstraint("{parameters: {size: 1}}")},
		{"t.yaml": reads, "c.yaml": echoConstraint("{parameters: {size: 2}}")},
		{"t.yaml": conflicts, "c.yaml": echoConstraint("{}")},
		{"t.yaml": "# The error has a line.\n" + conflicts, "c.yaml": echoConstraint("{}")},
		{"t.yaml": reads, "c.yaml": echoConstraint("{parameters: {size: 3}}")},
	} {
		for name, text := range files {
			must.Succeed(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
		}
		fresh := must.Get(New(t.Context(), Options{Sources: []string{folder}}))(t)
		if loader == nil {
			loader = fresh
		}
		must.Succeed(t, loader.Reload(t.Context()))

		const request = "{operation: CREATE, object: {apiVersion: v1, kind: Pod}}"
		got, want := denials(t, loader.Current(t.Context()), nil, request), denials(t, fresh.Current(t.Context()), nil, request)
		if got != want || got == last {
			t.Errorf("after %q a reload gave %q, and a fresh start %q", last, got, want)
		}
		last = got
	}
}
