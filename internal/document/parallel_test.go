package document

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"postern.dev/postern/internal/fault/must"
)

// long is enough documents for a part of their own.
var long = strings.Repeat("---\nname: {{ name }}\nblock: |+\n  "+strings.Repeat("x", 1000)+"\n\n", minPartBytes/1000+1)

func TestALongStreamReadsInPartsAsItDoesWhole(t *testing.T) {
	t.Parallel()
	text := []byte("first: &a [1]\nagain: *a\n" + long + "---\n---\nended: 1\n...\n" + long + long + "---\nlast: 1")
	var want []*yaml.Node
	must.Succeed(t, decode("a.yaml", 7, text, new(Budget), func(doc *yaml.Node) error {
		want = append(want, doc)
		return nil
	}))
	if diff := cmp.Diff(want, decodeInParts("a.yaml", 7, text, 4)); diff != "" {
		t.Errorf("%.2000s", diff)
	}
}

func TestAStreamThatCannotBeReadInPartsIsReadWhole(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"a short one":               "a: 1\n---\nb: 2\n",
		"an alias to another part":  "a: &a 1\n" + long + long + "---\nb: *a\n",
		"a fault":                   long + long + "---\n[",
		"a line break beyond ASCII": "a: 1\u2028b: 2\n" + long + long,
		"too many documents":        strings.Repeat("---\n", MaxDocuments+1),
	} {
		if docs := decodeInParts("a.yaml", 0, []byte(text), 4); docs != nil {
			t.Errorf("%s: got %d documents from its parts", name, len(docs))
		}
	}
}

func TestTheLastDocumentOfALongStreamHasItsLine(t *testing.T) {
	t.Parallel()
	text := long + long + long + "---\nlast: 1\n"
	docs := must.Get(Parse("a.yaml", []byte(text)))(t)
	if got, want := docs[len(docs)-1].Line, strings.Count(text, "\n"); got != want || len(docs) != strings.Count(text, "---") {
		t.Errorf("the last of %d documents is at line %d, want %d", len(docs), got, want)
	}
}
