package item

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"postern.dev/postern/capability"
)

const peprStores = `apiVersion: v1
kind: List
items:
- apiVersion: pepr.dev/v1
  kind: PeprStore
  metadata: {name: pepr-shop-store}
  data:
    __pepr_do_not_delete__: k-thx-bye
    foo-v2-https://example.com/a-b: one
    foo-bar-v2-api-v2-key: ""
- apiVersion: pepr.dev/v1
  kind: PeprStore
  metadata: {name: pepr-shop-schedule}
  data: {foo-v2-nightly: progress}
`

func TestReadArchive(t *testing.T) {
	const export = `{"format": 1, "items": [
		{"capability": "foo", "key": "b", "base64": "/w==", "expiresAt": "2030-01-01T00:00:00Z"},
		{"capability": "foo.schedules", "key": "s", "value": "{}"},
		{"capability": "bar", "key": "a", "value": ""}]}`
	const early = "{kind: PeprStore, data: {foo-a-b: old, other-c: x}}"
	for _, tc := range []struct{ text, owner, want string }{
		{export, "", `bar a ""; foo b "\xff"; foo.schedules s "{}"; `},
		{export, "foo", `foo b "\xff"; foo.schedules s "{}"; `},
		{peprStores, "", `foo https://example.com/a-b "one"; foo-bar api-v2-key ""; `},
		{peprStores, "foo", `foo https://example.com/a-b "one"; `},
		{peprStores, "fo", `f has no items of the capability "fo"`},
		{early, "foo", `foo a-b "old"; `},
		{early, "", `f:1: "foo-a-b" does not show where the capability's name ends: name it with --capability`},
		{"", "", "f is empty"},
		{`{format: "1", items: [{capability: a, key: k, base64: ""}]}`, "", `a k ""; `},
		{"format: 1\nitems:\n- {key: k, value: v}", "", "f:3: an item needs a capability and a key"},
		{"kind: ConfigMap", "", "f:1: this is neither an export of the store nor a PeprStore"},
		{"format: 2\nitems: {}", "", "f:1: the export has format 2, and this Postern reads format 1"},
		{"format: 1\nitems:\n- {capability: a, key: k, value: 123456}", "", "f:3: value must be a string: put it in quotes"},
		{"format: 1\nitems:\n- {capability: a, key: k}", "", "f:3: an item needs either value or base64"},
		{"format: 1\nitems:\n- {capability: a, key: k, valeu: v}", "", `f:3: an item has no field "valeu"`},
		{"format: 1\nitems:\n- {capability: A, key: k, value: v}", "",
			`f:3: "A" is not a capability's name, which has lower-case letters, digits and hyphens`},
		{"format: 1\nitems:\n- {capability: a, key: k, value: v}\n- {capability: a, key: k, value: w}", "",
			`f:4: item "k" of a is given twice, with different values`},
	} {
		var got strings.Builder
		archive, err := ReadArchive("f", []byte(tc.text), tc.owner)
		if err != nil {
			got.WriteString(err.Error())
		}
		for _, item := range archive.Items {
			fmt.Fprintf(&got, "%s %s %q; ", item.Owner, item.Key, item.Value())
		}
		if got.String() != tc.want {
			t.Errorf("%s\n got %s\nwant %s", tc.text, &got, tc.want)
		}
	}
}

func FuzzAnExportReadsBack(f *testing.F) {
	for _, seed := range []string{"", "a\r\nb", "\xff\x00", "\ufeff{{ postern.sha }}", "\u2028 😀 \u0085", peprStores} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		_, _ = ReadArchive("f", []byte(value), "") // whatever it is, it must not panic

		item := Archived("c", capability.Item{Key: "k", Value: []byte(value[:min(len(value), MaxValue)])})
		encoded, err := json.Marshal(Archive{Format: archiveFormat, Items: []ArchiveEntry{item}})
		if err != nil {
			t.Fatal(err)
		}
		if read, err := ReadArchive("f", encoded, ""); err != nil || !bytes.Equal(read.Items[0].Value(), item.Value()) {
			t.Errorf("%s read back as %v: %v", encoded, read, err)
		}
	})
}
