package document

import (
	"errors"
	"strings"
	"testing"
)

func TestACommentInJSONIsNamedAsTheCause(t *testing.T) {
	for _, c := range []struct{ file, text, at string }{
		{"a.json", "// ours\n{\"kind\": \"Pod\"}", "a.json:1:"},
		{"a.json", "{\n  \"a\": 1,\n  //b\n  \"c\": 2\n}", "a.json:3:"},
		{"a.JSON", "{\"a\": 1 /* one */}", "a.JSON:1:"},
		{"a.json", "{\"a\": 1}\n\n// the end\n", "a.json:3:"},
		{"pasted", "{\n// the name\n\"a\": 1}", "pasted:2:"},
		{"a.json", `{"url": "https://example.com/* a */"}`, ""},
		{"a.yaml", `{"paths": [/*, //host/path]}`, ""},
		{"a.yaml", "script: |\n  // code\n", ""},
	} {
		_, err := Parse(c.file, []byte(c.text))
		if c.at == "" && err != nil || c.at != "" && (!errors.Is(err, ErrJSONComment) || !strings.HasPrefix(err.Error(), c.at)) {
			t.Errorf("%q: got %v, want a comment at %q", c.text, err, c.at)
		}
	}
}
