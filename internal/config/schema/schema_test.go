package schema_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/config/schema"
	"postern.dev/postern/internal/fault/must"
)

type folder struct {
	Modes    []string           `json:"modes,omitempty" enum:"read,write" default:"read" doc:"What is allowed"`
	Age      metav1.Duration    `json:"age" help:"How old it is"`
	Size     *resource.Quantity `json:"size"`
	Extra    *json.RawMessage   `json:"extra"`
	Children []folder           `json:"children"`
}

func TestASchemaFollowsTagsAndEndsWhereATypeHoldsItself(t *testing.T) {
	const open = `{"type": "object", "properties": {
		"modes": {"type": ["array", "null"], "description": "What is allowed", "items": {"type": "string", "enum": ["read", "write"]}},
		"age": {"type": "string", "description": "How old it is"},
		"size": {"type": ["null", "string", "number"]},
		"extra": {},
		"children": {"type": ["array", "null"], "items": {}}}}`
	closed := strings.Replace(open, "{", `{"additionalProperties": false, `, 1)

	goType := reflect.TypeFor[folder]()
	for text, described := range map[string]*schema.Schema{open: schema.Open(goType), closed: schema.For(goType)} {
		var want, got any
		must.Succeed(t, json.Unmarshal([]byte(text), &want))
		must.Succeed(t, json.Unmarshal(must.Get(json.Marshal(described))(t), &got))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}
