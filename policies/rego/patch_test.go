package rego

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
)

func patched(object, operations string) (string, error) {
	term, err := ast.ParseTerm(operations)
	if err != nil {
		return "", err
	}
	patch, err := decodePatch(term.Value)
	if err != nil {
		return "", err
	}
	var value map[string]any
	if err := json.Unmarshal([]byte(object), &value); err != nil || value == nil {
		return "", err
	}
	if err := patch.apply(value); err != nil {
		return "", err
	}
	encoded, err := json.Marshal(value)
	return string(encoded), err
}

var patchCases = map[string]struct{ object, patch, want string }{
	"missing and null parents are created": {
		`{"a": null}`, `{{"op": "add", "path": ["a", "b", "c/d~"], "value": 1}}`, `{"a":{"b":{"c/d~":1}}}`,
	},
	"a pointer is unescaped": {`{}`, `{{"op": "add", "path": "/a/c~1d~01", "value": null}}`, `{"a":{"c/d~1":null}}`},
	"a missing list is created": {
		`{}`, `[{"op": "add", "path": "/a/-", "value": 1}, {"op": "add", "path": ["b", 0, "c"], "value": 2}]`, `{"a":[1],"b":[{"c":2}]}`,
	},
	"a digit in quotes is a key": {`{}`, `{{"op": "add", "path": ["a", "0"], "value": 1}}`, `{"a":{"0":1}}`},
	"add inserts and replace overwrites": {
		`{"a": [1, 2]}`, `[{"op": "add", "path": "/a/0", "value": 0}, {"op": "replace", "path": "/a/2", "value": 9}]`, `{"a":[0,1,9]}`,
	},
	"a set puts parents first": {
		`{}`, `{{"op": "add", "path": "/a/b", "value": 1}, {"op": "replace", "path": ["a"], "value": {"c": 2}}}`, `{"a":{"b":1,"c":2}}`,
	},
	"a set removes from the end": {
		`{"a": [0,1,2,3,4,5,6,7,8,9,10]}`,
		`{{"op": "remove", "path": "/a/2"}, {"op": "remove", "path": "/a/10"}}`,
		`{"a":[0,1,3,4,5,6,7,8,9]}`,
	},
	"removing nothing does nothing": {`{"a": []}`, `{{"op": "remove", "path": "/x/y"}, {"op": "remove", "path": "/a/3"}}`, `{"a":[]}`},
	"past the end":                  {`{"a": []}`, `{{"op": "add", "path": "/a/1", "value": 1}}`, "index 1 is past the end"},
	"through a scalar":              {`{"a": 1}`, `{{"op": "add", "path": "/a/b", "value": 1}}`, "neither an object nor a list"},
	"no value":                      {`{}`, `{{"op": "add", "path": "/a"}}`, "add /a has no value"},
	"no path":                       {`{}`, `{{"op": "add", "path": [], "value": 1}}`, "needs a path"},
	"another op":                    {`{}`, `{{"op": "move", "path": "/a"}}`, `op "move" is not add`},
}

func TestPatch(t *testing.T) {
	for name, c := range patchCases {
		got, err := patched(c.object, c.patch)
		if got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
}

func FuzzPatch(f *testing.F) {
	for _, c := range patchCases {
		f.Add(c.object, c.patch)
	}
	f.Fuzz(func(t *testing.T, object, patch string) {
		if got, err := patched(object, patch); err == nil && got != "" && got[0] != '{' {
			t.Errorf("the result is no longer an object: %s", got)
		}
	})
}
