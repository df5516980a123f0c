package policies

import (
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"postern.dev/postern/internal/config/memory"
)

// An Item is an object of an [Inventory]. It is held as JSON, since each engine's form of it is some ten times larger.
type Item struct {
	Kind            schema.GroupVersionKind
	Namespace, Name string
	JSON            []byte
	Conversions     Conversions
}

// NewItem copies an object.
func NewItem(object map[string]any) (*Item, error) {
	u := unstructured.Unstructured{Object: object}
	data, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", u.GetKind(), u.GetName(), err)
	}
	return &Item{Kind: u.GroupVersionKind(), Namespace: u.GetNamespace(), Name: u.GetName(), JSON: data}, nil
}

// MarshalJSON gives the object.
func (i *Item) MarshalJSON() ([]byte, error) { return i.JSON, nil }

// Keeps reports whether a conversion belongs in the item's Conversions: it is there already, or memory has room for it.
// If not, the caller converts the item each time, so that a large inventory is slower to go through but still fits.
func (i *Item) Keeps(key any) bool { return i.Conversions.has(key) || memory.HasRoom() }

// Decode gives a new copy of the object, in which a number is an int64 or a float64.
func (i *Item) Decode() (object map[string]any, err error) {
	err = utiljson.Unmarshal(i.JSON, &object)
	return object, err
}

type objectKey struct{}

// Object is Decode, for a caller that does not edit what it gets.
func (i *Item) Object() (map[string]any, error) {
	if !i.Keeps(objectKey{}) {
		return i.Decode()
	}
	return Convert(&i.Conversions, objectKey{}, i.Decode)
}

func (i *Item) labels() labels.Set {
	set := labels.Set{}
	for name, value := range gjson.GetBytes(i.JSON, "metadata.labels").ForEach {
		set[name.Str] = value.Str
	}
	return set
}
