package kinds_test

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// A definition is the part of an OpenAPI v2 schema that says how a field is merged.
type definition struct {
	Ref        string                    `json:"$ref"`
	Type       string                    `json:"type"`
	Items      *definition               `json:"items"`
	Properties map[string]definition     `json:"properties"`
	Kinds      []schema.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
	ListType   string                    `json:"x-kubernetes-list-type"`
	ListKeys   []string                  `json:"x-kubernetes-list-map-keys"`
	MapType    string                    `json:"x-kubernetes-map-type"`
}

func TestFieldsAreMergedAsInARealApiserver(t *testing.T) {
	response := must.Get(sandboxtest.Shared(t).Client.Do(t.Context(), kubeclient.Request{Path: "/openapi/v2"}))(t)
	defer response.Body.Close()
	var document struct{ Definitions map[string]definition }
	must.Succeed(t, json.NewDecoder(response.Body).Decode(&document))

	compared := 0
	var compare func(kind schema.GroupKind, field string, d definition)
	compare = func(kind schema.GroupKind, field string, d definition) {
		atomic := d.MapType == "atomic"
		if d.Ref != "" {
			d = document.Definitions[path.Base(d.Ref)]
		}
		atomic = atomic || d.MapType == "atomic"
		got := kinds.MergeOf(kind, field)
		compared++
		switch {
		case field == ".status":
		case d.Type == "array" && (got.Set != (d.ListType == "set") || !slices.Equal(got.Keys, d.ListKeys)):
			t.Errorf("%s%s: the apiserver has a list of type %q with keys %q, and the table %+v", kind.Kind, field, d.ListType, d.ListKeys, got)
		case d.Type == "object" && got.Atomic != atomic:
			t.Errorf("%s%s: atomic is %t in the apiserver, and %t in the table", kind.Kind, field, atomic, got.Atomic)
		case d.ListType == "map":
			compare(kind, field+"[]", *d.Items)
		case !atomic:
			for name, property := range d.Properties {
				compare(kind, field+"."+name, property)
			}
		}
	}
	for _, d := range document.Definitions {
		for _, kind := range d.Kinds {
			// The table describes a kind's preferred version. No admission policy sees another.
			if known, _ := kinds.Find(kind.Group, kind.Kind); known.Version == kind.Version && !strings.Contains(kind.Kind, "AdmissionPolicy") {
				compare(kind.GroupKind(), "", d)
			}
		}
	}
	if compared < 1000 {
		t.Errorf("only %d fields were compared", compared)
	}
}
