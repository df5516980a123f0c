package policies

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/valyala/fastjson"
)

// DecodeJSON copies parsed JSON into maps and slices. Numbers keep their digits, as [json.Number].
func DecodeJSON(value *fastjson.Value) any {
	return DecodeJSONWith(value, func(number json.Number) any { return number })
}

// DecodeJSONWith is DecodeJSON for an engine that has its own kinds of number.
func DecodeJSONWith(value *fastjson.Value, number func(json.Number) any) any {
	if value == nil {
		return nil
	}
	switch value.Type() {
	case fastjson.TypeObject:
		object := make(map[string]any, value.GetObject().Len())
		value.GetObject().Visit(func(key []byte, member *fastjson.Value) { object[string(key)] = DecodeJSONWith(member, number) })
		return object
	case fastjson.TypeArray:
		items := make([]any, len(value.GetArray()))
		for i, item := range value.GetArray() {
			items[i] = DecodeJSONWith(item, number)
		}
		return items
	case fastjson.TypeString:
		return string(value.GetStringBytes())
	case fastjson.TypeNumber:
		return number(json.Number(value.MarshalTo(nil)))
	case fastjson.TypeNull:
		return nil
	}
	return value.GetBool()
}

// EncodeJSON is the reverse of DecodeJSON, for anything that encoding/json can write.
func EncodeJSON(value any) (*fastjson.Value, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return fastjson.ParseBytes(data)
}

// WithMember returns a shallow copy of an object with one member set. A nil member is null.
func WithMember(object *fastjson.Value, name string, member *fastjson.Value) *fastjson.Value {
	replaced := new(fastjson.Arena).NewObject()
	object.GetObject().Visit(func(key []byte, value *fastjson.Value) { replaced.Set(string(key), value) })
	replaced.Set(name, member)
	return replaced
}

// copyAsJSON copies a value into the types that DecodeJSON makes, so that the two can be compared.
// The limit on depth also stops a value that contains itself.
func copyAsJSON(value any, depth int) (_ any, err error) {
	if depth == 0 {
		return nil, fmt.Errorf("it is nested more than %d deep", fastjson.MaxDepth)
	}
	switch typed := value.(type) {
	case nil, bool:
		return value, nil
	case string:
		if utf8.ValidString(typed) {
			return value, nil
		}
	case json.Number:
		if fastjson.Validate(string(typed)) == nil {
			return value, nil
		}
	case map[string]any:
		if typed == nil {
			return nil, nil
		}
		copied := make(map[string]any, len(typed))
		for key, member := range typed {
			if copied[key], err = copyAsJSON(member, depth-1); err != nil {
				return nil, err
			}
		}
		return copied, nil
	case []any:
		if typed == nil {
			return nil, nil
		}
		copied := make([]any, len(typed))
		for i, item := range typed {
			if copied[i], err = copyAsJSON(item, depth-1); err != nil {
				return nil, err
			}
		}
		return copied, nil
	}
	encoded, err := EncodeJSON(value)
	return DecodeJSON(encoded), err
}
