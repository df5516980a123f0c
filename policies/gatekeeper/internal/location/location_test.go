package location

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
)

func TestALocationIsParsed(t *testing.T) {
	for text, want := range map[string]Location{
		"spec.a-b_c":                   {{Name: "spec"}, {Name: "a-b_c"}},
		" a [ name : * ] . b ":         {{Name: "a"}, {Name: "name", Items: true}, {Name: "b"}},
		`a[port:080]`:                  {{Name: "a"}, {Name: "port", Items: true, Key: json.Number("80")}},
		`a[port:"80"]`:                 {{Name: "a"}, {Name: "port", Items: true, Key: "80"}},
		`a['k.1':"*"]`:                 {{Name: "a"}, {Name: "k.1", Items: true, Key: "*"}},
		`"x.y/z".'it\'s'."back\\ \"a"`: {{Name: "x.y/z"}, {Name: "it's"}, {Name: `back\ "a`}},
	} {
		if got, err := Parse(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v and %v", text, got, err)
		}
	}
}

func TestABadLocationIsRefusedWithItsColumn(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "it is empty",
		"spec.":                      "a field's name at column 6",
		"spec.1st":                   "a field's name at column 6",
		`spec."open`:                 "a field's name at column 6",
		"labels.example.com/team":    "at column 19; quote a name",
		"a[0]":                       "[key: *] at column 2",
		"a[x: *][y: *]":              "at column 8",
		"a[x: 99999999999999999999]": "too large",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAnEditLeavesTheObjectAsItWas(t *testing.T) {
	build := func(value string) map[string]any {
		return map[string]any{"a": []any{map[string]any{"id": "x", "b": map[string]any{"c": value}}}}
	}
	object := build("old")
	edited, err := must.Get(Parse("a[id: *].b.c"))(t).Edit(object, nil, func(any, bool) (any, error) { return "new", nil })
	if err != nil || !reflect.DeepEqual(edited, build("new")) || !reflect.DeepEqual(object, build("old")) {
		t.Errorf("got %v from %v, and %v", edited, object, err)
	}
}
