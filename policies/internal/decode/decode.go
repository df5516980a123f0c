// Package decode fills structs from the unstructured JSON of policy files.
package decode

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"postern.dev/postern/internal/config/schema"
)

// Strictly fills a struct from unstructured JSON, and refuses keys that it does not have.
func Strictly(value, into any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := schema.DecodeStrictly(data, into); err != nil {
		return Explain(err)
	}
	return nil
}

// Explain words an error of decoding for the author of a file, who knows no Go types.
func Explain(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s: expected %s, not %s", cmp.Or(mismatch.Field, "value"), describeType(mismatch), mismatch.Value)
	}
	return errors.New(strings.TrimPrefix(err.Error(), "json: "))
}

func describeType(mismatch *json.UnmarshalTypeError) string {
	switch kind := mismatch.Type.Kind().String(); kind {
	case "slice":
		return "a list"
	case "map", "struct":
		return "a map"
	default:
		return "a " + kind
	}
}

// Loosely is for formats that others define, and may extend. Numbers keep their digits.
func Loosely(value, into any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}
