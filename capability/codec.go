package capability

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func decode[T metav1.Object](fields map[string]any) (T, error) {
	object := empty[T]()
	return object, decodeInto(object, fields)
}

// decodeInto follows the apiserver: keys are case-sensitive, and whole numbers stay whole.
func decodeInto(object metav1.Object, fields map[string]any) error {
	data, err := json.Marshal(fields)
	if err == nil {
		err = utiljson.Unmarshal(data, object)
	}
	if err != nil {
		return fmt.Errorf("the object does not fit %T: %w", object, err)
	}
	return nil
}

func encode(object metav1.Object) (map[string]any, error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("encode %T: %w", object, err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var fields map[string]any
	if err := decoder.Decode(&fields); err != nil || fields == nil {
		return nil, fmt.Errorf("encode %T: it is not an object", object)
	}
	return fields, nil
}

// encodeSet encodes only what was set. JSON alone cannot tell the "resources": {}
// that every container gets from a deliberate "emptyDir": {}; the Go value can.
func encodeSet(object metav1.Object) (map[string]any, error) {
	fields, err := encode(object)
	if err != nil {
		return nil, err
	}
	isUnset := unsetRule(unsetInOwnKind)
	if isKubernetesType(reflect.TypeOf(object).Elem()) {
		isUnset = unsetInBuiltinKind
	}
	isUnset.drop(reflect.ValueOf(object), fields)
	return fields, nil
}

func isKubernetesType(t reflect.Type) bool { return strings.HasPrefix(t.PkgPath(), "k8s.io/") }

// An unsetRule reports whether a struct field that holds its zero value counts as not set.
type unsetRule func(field reflect.StructField, encoded any) bool

// unsetInBuiltinKind takes every zero as not set, since these types use a pointer wherever the difference matters.
func unsetInBuiltinKind(reflect.StructField, any) bool { return true }

// unsetInOwnKind follows the JSON tags, since a schema may require a zero or have another default. It departs
// from encoding/json only for a null, and for Kubernetes' own structs, on which omitempty has no effect.
func unsetInOwnKind(field reflect.StructField, encoded any) bool {
	return encoded == nil || isKubernetesType(field.Type) && strings.Contains(field.Tag.Get("json"), ",omitempty")
}

// drop removes the unset fields of value from its encoding.
func (isUnset unsetRule) drop(value reflect.Value, encoded any) {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if !value.IsValid() || reflect.PointerTo(value.Type()).Implements(reflect.TypeFor[json.Marshaler]()) {
		return
	}
	switch encoded := encoded.(type) {
	case []any:
		for i, element := range encoded {
			isUnset.drop(value.Index(i), element)
		}
	case map[string]any:
		if value.Kind() == reflect.Struct {
			isUnset.dropFields(value, encoded)
			return
		}
		for key, element := range value.Seq2() {
			isUnset.drop(element, encoded[fmt.Sprint(key)])
		}
	}
}

func (isUnset unsetRule) dropFields(value reflect.Value, encoded map[string]any) {
	for field, fieldValue := range value.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		key := cmp.Or(name, field.Name)
		switch {
		case name == "" && field.Anonymous:
			isUnset.drop(fieldValue, encoded)
		case !field.IsExported():
		case fieldValue.IsZero() && isUnset(field, encoded[key]):
			delete(encoded, key)
		default:
			isUnset.drop(fieldValue, encoded[key])
		}
	}
}

func empty[T metav1.Object]() T {
	return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
}
