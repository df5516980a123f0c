package document_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	kubectlyaml "sigs.k8s.io/yaml"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
)

const clean = `apiVersion: v1
kind: ConfigMap
metadata:
  name: web
  labels:
    example.com/team: shop
data:
  greeting: |
    héllo
    world 🌍
`

func parseOne(t *testing.T, text string) document.Document {
	t.Helper()
	docs, err := document.Parse("a.yaml", []byte(text))
	if err != nil || len(docs) != 1 {
		t.Fatalf("got %d documents and %v, want one", len(docs), err)
	}
	return docs[0]
}

func TestEveryWayOfSavingReadsTheSame(t *testing.T) {
	want := parseOne(t, clean).Value
	encode := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	tabbed, err := json.MarshalIndent(want, "", "\t")
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"BOM":             "\uFEFF" + clean,
		"joined files":    "---\n\uFEFF" + clean,
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":        encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":        encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n...\n",
		"JSON with tabs":  string(tabbed),
		"JSON escapes":    strings.NewReplacer("/", `\/`, "🌍", `\ud83c\udf0d`).Replace(string(tabbed)),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, parseOne(t, text).Value); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestScalarsAreTypedAsKubectlTypesThem(t *testing.T) {
	for scalar := range strings.FieldsSeq(`yes No on OFF y "yes" ~ null 0644 0o17 0x1F 0b11 1_000 089 +1 -0 1.0 1.5 .5 1. 1e3 1e-3 1e10234
		8202758 8611686018427387904 2027-01-01 1:30 1.2.3 500m + . = {on:1} {1:a} [a,b] [apply,-f,-] [b:,c] 'b'#c`) {
		text := "v: " + strings.ReplaceAll(scalar, ":a", ": a")
		asJSON, err := kubectlyaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		var want any
		if err := utiljson.Unmarshal(asJSON, &want); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, parseOne(t, text).Value); diff != "" {
			t.Errorf("%s: %s", scalar, diff)
		}
	}
}

func TestValues(t *testing.T) {
	for text, want := range map[string]string{
		`[18446744073709551615, 100000000000000000000000]`:  `[18446744073709551615,100000000000000000000000]`,
		`[0.12345678901234567890]`:                          `[0.12345678901234567890]`,
		`"on": push`:                                        `{"on":"push"}`,
		`a: {{ postern.sha }}`:                              `{"a":"{{ postern.sha }}"}`,
		`a: [{{postern.pr | int}}, x-{{ postern.pr }}]`:     `{"a":["{{postern.pr | int}}","x-{{ postern.pr }}"]}`,
		`{{ postern.pr }}: "{{pod}} {{ $labels.x }} ${X}"`:  `{"{{ postern.pr }}":"{{pod}} {{ $labels.x }} ${X}"}`,
		"a: &a {x: 1, z: 2}\nb: {z: 3, <<: *a}":             `{"a":{"x":1,"z":2},"b":{"x":1,"z":2}}`,
		"a: &a {x: 1, z: 2}\nb: {<<: *a, z: 3}":             `{"a":{"x":1,"z":2},"b":{"x":1,"z":3}}`,
		"{<<: [{a: 1}, {a: 2, b: 2}], <<: {b: 3}}":          `{"a":1,"b":3}`,
		"{a: !!str 1, b: !!int '2', c: !!binary aGk=, d: }": `{"a":"1","b":2,"c":"hi","d":null}`,
		"a: 1\na: 1": `{"a":1}`,
	} {
		if got, err := json.Marshal(parseOne(t, text).Value); err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestJSONReadsAsEncodingJSONReadsIt(t *testing.T) {
	for _, text := range []string{
		`{"` + strings.Repeat("k", 2000) + `":1}`,
		"\t{\"a\"\n\t:\n[\"b\",{\"c\":null}]}\t\n\t",
		`{"<<":{"a":"\\"},"b":"\"\u0000\ud83c","{{ a }}":"\ufdd0","yes":"no","":-1.5e-3}`,
		"[\"a\x7f \u0085 \u2028 b\"]",
	} {
		var want any
		if err := utiljson.Unmarshal([]byte(text), &want); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, parseOne(t, text).Value); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
}

func TestAnAliasMayNameAnAnchorOfAnEarlierDocument(t *testing.T) {
	docs, err := document.Parse("a.yaml", []byte("a: &a [1]\n---\na: *a\n"))
	if err != nil || len(docs) != 2 || !cmp.Equal(docs[0].Value, docs[1].Value) {
		t.Errorf("got %v, %v; want the same document twice", docs, err)
	}
}

func TestYAML12KeepsWords(t *testing.T) {
	docs, err := document.ParseYAML12("data.yaml", []byte("on: [no, true]"))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]any{"on": []any{"no", true}}, docs[0].Value); diff != "" {
		t.Error(diff)
	}
}

func TestListsBecomeTheirItems(t *testing.T) {
	objects, err := document.Objects("a.json", []byte(`{"apiVersion": "v1", "kind": "List", "items": [
		{"apiVersion": "v1", "kind": "Service"},
		{"apiVersion": "v1", "kind": "PodList", "items": [
			{}]}]}
		{"apiVersion": "v1", "kind": "List"}
		[{"apiVersion": "example.com/v1", "kind": "AllowList"}]`))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, object := range objects {
		got = append(got, object.Position()+" "+object.Object().GetKind())
	}
	if diff := cmp.Diff([]string{"a.json:2 Service", "a.json:4 Pod", "a.json:6 AllowList"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestLineOfField(t *testing.T) {
	doc := parseOne(t, "---\n"+clean+"items:\n- a\n- image: b\n")
	for field, want := range map[string]int{
		"":                                   2,
		"metadata.name":                      5,
		"metadata.missing.deeper":            4,
		"metadata.labels[example.com/team]":  7,
		"/metadata/labels/example.com~1team": 7,
		"items[1].image":                     14,
		"items[9]":                           12,
	} {
		if got := doc.LineOfField(field); got != want {
			t.Errorf("%q: got line %d, want %d", field, got, want)
		}
	}
}

func TestBadInputNamesFileAndLine(t *testing.T) {
	const noBreak = "invalid YAML: a non-breaking space (U+00A0) stands where YAML needs an ordinary one"
	levels := []string{"a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"}
	for i := range 9 {
		levels = append(levels, fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10)))
	}
	bomb := strings.Join(levels, "")
	for _, test := range []struct {
		text, want string
		kind       fault.Kind
	}{
		{"a: 1\nb: c: d\n", "a.yaml:2: invalid YAML: mapping values are not allowed in this context", fault.Invalid},
		{"a: 1\nb: [c\n", "a.yaml:2: invalid YAML: did not find expected ',' or ']'", fault.Invalid},
		{
			"a:\n  b: 1\n  c:\n    d: 1\n   e: 1\nf: 1\n",
			"a.yaml:2: invalid YAML: did not find expected key; check the indentation from this line on", fault.Invalid,
		},
		{"a:\n\tb: 1\n", "a.yaml:2: invalid YAML: indented with a tab; YAML needs spaces", fault.Invalid},
		{"```yaml\na: 1\n```\n", "a.yaml:1: invalid YAML: a Markdown code fence; remove the lines that start with ```", fault.Invalid},
		{"a: 1\n```\n", "a.yaml:2: invalid YAML: a Markdown code fence; remove the lines that start with ```", fault.Invalid},
		{"a:\n\u00A0\u00A0b: 1\n", "a.yaml:2: " + noBreak, fault.Invalid},
		{"a:\u00A01\nb: 1\n", "a.yaml:1: " + noBreak, fault.Invalid},
		{"a: 1\nb:\u00A01\nc: 1\n", "a.yaml:2: " + noBreak, fault.Invalid},
		{"a: 1\nb: *hunter2\n", `a.yaml:2: invalid YAML: an alias names no anchor; quote a value that starts with "*"`, fault.Invalid},
		{"a: 1\nb: \x01\n", "a.yaml:2: invalid YAML: control characters are not allowed", fault.Invalid},
		{"a: 1\nb: caf\xe9\n", "a.yaml:2: not UTF-8 or UTF-16 text; save the file as UTF-8", fault.Invalid},
		{"a\x00:\x00", "a.yaml: not UTF-8, or UTF-16 with a byte order mark; save the file as UTF-8", fault.Invalid},
		{"apiVersion: v1\nkind: A\nmetadata: {name: a}\napiVersion: v1\nkind: A\nmetadata: {name: b}\n",
			`a.yaml:6: the key "metadata" appears twice, with different values; is a "---" missing between two objects?`, fault.Invalid},
		{"a: {{ .Values.x }}\n", `a.yaml:1: a key must be text; quote a value that starts with "{{"`, fault.Invalid},
		{"\n---\napiVersion: v1\n", "a.yaml:3: the object has no kind", fault.Invalid},
		{"hello\n", "a.yaml:1: not a Kubernetes object: expected a map with apiVersion and kind", fault.Invalid},
		{"{\n\"a\": 1\n\"b\": 2}", `a.json:3: invalid JSON: invalid character '"' after object key:value pair`, fault.Invalid},
		{"{\n\"a\": [", "a.json:2: invalid JSON: unexpected end of JSON input", fault.Invalid},
		{"{\n\t\"a\": 1\n\t\"b\": 2}", `a.json:3: invalid JSON: invalid character '"' after object key:value pair`, fault.Invalid},
		{"{}\n{}\n{\"a\": ]\n", "a.json:3: invalid JSON: invalid character ']' looking for beginning of value", fault.Invalid},
		{"a: 1\nb: \"c\nd: 1\n", "a.yaml:2: invalid YAML: found unexpected end of stream", fault.Invalid},
		{bomb, "a.yaml:5: aliases expand to more than 100000 values or 8 MiB", fault.TooLarge},
		{"a: &a [*a]", "a.yaml:1: nested more than 200 levels deep", fault.TooLarge},
		{strings.Repeat("[", 300) + strings.Repeat("]", 300), "a.json:1: nested more than 200 levels deep", fault.TooLarge},
		{strings.Repeat("{}", document.MaxDocuments+1), "a.json:1: more than 20000 documents in one file", fault.TooLarge},
		{strings.Repeat(" ", document.MaxBytes+1), "a.yaml: larger than 32 MiB", fault.TooLarge},
	} {
		file, _, _ := strings.Cut(test.want, ":")
		_, err := document.Objects(file, []byte(test.text))
		if err == nil || err.Error() != test.want || fault.KindOf(err) != test.kind {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}

func TestOnlyAManifestMayRepeatAKey(t *testing.T) {
	text := []byte("apiVersion: v1\nkind: A\nkind: A\n---\napiVersion: v1\nkind: B\nlist:\n- a.b: 1\n  a.b: 2\n")
	docs := must.Get(document.Objects("a.yaml", text))(t)
	if key, line := docs[0].RepeatedKey(); line != 0 {
		t.Errorf("%q is reported, though its values are the same", key)
	}
	key, line := docs[1].RepeatedKey()
	got := fmt.Sprintf("%s %d %d %v", key, line, docs[1].LineOfField("list[0][a.b]"), docs[1].Object().Object["list"])
	if want := "a.b 9 9 [map[a.b:2]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if _, err := document.Parse("a.yaml", text); fmt.Sprint(err) != `a.yaml:9: the key "a.b" appears twice, with different values` {
		t.Errorf("got %v", err)
	}
}

func TestAMergeYieldsToTheKeysAboveItInYAML12(t *testing.T) {
	docs := must.Get(document.ParseYAML12("a.yaml", []byte("a: 1\n<<: {a: 2, b: 2}")))(t)
	if got := fmt.Sprint(docs[0].Value); got != "map[a:1 b:2]" {
		t.Errorf("got %s", got)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{clean, `{"a": [1.5, null]} {}`, "a: &a {b: 1}\nc: {<<: *a}", "\xff\xfea\x00", "a: {{ postern.pr }}"} {
		f.Add([]byte(seed), "metadata.labels[a]")
	}
	f.Fuzz(func(t *testing.T, data []byte, field string) {
		docs, err := document.Parse("a.yaml", data)
		if err != nil && !strings.HasPrefix(err.Error(), "a.yaml:") {
			t.Errorf("the error names no file: %v", err)
		}
		for _, doc := range document.Flatten(docs) {
			if _, err := json.Marshal(doc.Value); err != nil || doc.LineOfField(field) < 1 {
				t.Errorf("%s is not JSON with a line: %v", doc.Position(), err)
			}
		}
	})
}

func FuzzMarshal(f *testing.F) {
	for _, seed := range []string{
		"", "no", "1e10234", "0755", "<<", "a: b", "a #b", "a ", "--flag", "a\n", "a\n\n", " a\nb", "a \nb",
		"\x7f\u0085\u2028", "{{ a }}", "#\n---\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		want := map[string]any{text: []any{text, int64(1), nil, map[string]any{}}}
		encoded, err := document.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		var byKubectl any
		asJSON, err := kubectlyaml.YAMLToJSON(encoded)
		if err == nil {
			err = utiljson.Unmarshal(asJSON, &byKubectl)
		}
		if diff := cmp.Diff([]any{want, want}, []any{parseOne(t, string(encoded)).Value, byKubectl}); diff != "" {
			t.Errorf("%v\n%s\n%s", err, encoded, diff)
		}
	})
}
