package document_test

import (
	"testing"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
)

func TestFieldLinesAreThoseOfTheDocument(t *testing.T) {
	t.Parallel()
	const head = "# comment\napiVersion: v1\nkind: Pod\n"
	for _, text := range []string{
		head + "a:\n  b: 1\n  c:\n  - x\n  - b: 2\n    c: []\nb:\n  a.b/c: 3\n",
		head + "a:\n  b: 1\n  c: [x]\na:\n  c:\n    b: 2\n",
		head + "b: &shared\n  b: 1\n  c: [x]\na: *shared\n",
		head + "a:\n  <<:\n    b: 1\n  c: [x]\n",
		"kind: List\nitems:\n- apiVersion: v1\n  kind: Pod\n  a:\n    b: 1\n",
	} {
		doc := must.Get(document.Objects("a.yaml", []byte(text)))(t)[0]
		for _, field := range []string{"", "a", "b", "c", "a.b", "a.b.c", "a.c[0]", "a.c[1].c[0]", "a.c[2]", "/a/c/1/b", "a.c.b", "b[a.b/c]"} {
			if got, want := doc.FieldLines()(field), doc.LineOfField(field); got != want {
				t.Errorf("%q is on line %d, and not %d, of\n%s", field, want, got, text)
			}
		}
	}
}
