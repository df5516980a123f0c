package review

import (
	"encoding/json"

	"github.com/valyala/fastjson"
)

// Decode copies parsed JSON into maps and slices. Numbers keep their digits, as [json.Number].
func Decode(value *fastjson.Value) any {
	if value == nil {
		return nil
	}
	switch value.Type() {
	case fastjson.TypeObject:
		object := make(map[string]any, value.GetObject().Len())
		value.GetObject().Visit(func(key []byte, member *fastjson.Value) { object[string(key)] = Decode(member) })
		return object
	case fastjson.TypeArray:
		items := make([]any, len(value.GetArray()))
		for i, item := range value.GetArray() {
			items[i] = Decode(item)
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

// Encode is the reverse of Decode, for anything that encoding/json can write.
func Encode(value any) (*fastjson.Value, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return fastjson.ParseBytes(data)
}

// Replace returns a shallow copy of an object with one member set. A nil member is null.
func Replace(object *fastjson.Value, name string, member *fastjson.Value) *fastjson.Value {
	replaced := new(fastjson.Arena).NewObject()
	object.GetObject().Visit(func(key []byte, value *fastjson.Value) { replaced.Set(string(key), value) })
	replaced.Set(name, member)
	return replaced
}
