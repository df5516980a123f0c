package policies

import (
	"encoding/json"

	"github.com/valyala/fastjson"
)

// DecodeJSON copies parsed JSON into maps and slices. Numbers keep their digits, as [json.Number].
func DecodeJSON(value *fastjson.Value) any {
	if value == nil {
		return nil
	}
	switch value.Type() {
	case fastjson.TypeObject:
		object := make(map[string]any, value.GetObject().Len())
		value.GetObject().Visit(func(key []byte, member *fastjson.Value) { object[string(key)] = DecodeJSON(member) })
		return object
	case fastjson.TypeArray:
		items := make([]any, len(value.GetArray()))
		for i, item := range value.GetArray() {
			items[i] = DecodeJSON(item)
		}
		return items
	case fastjson.TypeString:
		return string(value.GetStringBytes())
	case fastjson.TypeNumber:
		return json.Number(value.MarshalTo(nil))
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

// normalize gives a value only the types that DecodeJSON makes, so that it can be compared with one.
// It edits maps and slices in place.
func normalize(value any) (_ any, err error) {
	switch value := value.(type) {
	case nil, bool, string, json.Number:
		return value, nil
	case map[string]any:
		if value == nil {
			return nil, nil
		}
		for key, member := range value {
			if value[key], err = normalize(member); err != nil {
				return nil, err
			}
		}
		return value, nil
	case []any:
		if value == nil {
			return nil, nil
		}
		for i, item := range value {
			if value[i], err = normalize(item); err != nil {
				return nil, err
			}
		}
		return value, nil
	}
	encoded, err := EncodeJSON(value)
	return DecodeJSON(encoded), err
}
