package schema

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/agnivade/levenshtein"
	"sigs.k8s.io/json"
)

// An UnknownFieldError is a key that the type which was decoded does not have.
type UnknownFieldError struct {
	// Path is like cases[0].name.
	Path string
	// Suggestion is what [Suggest] gives for it.
	Suggestion string
}

func (f UnknownFieldError) Error() string {
	return fmt.Sprintf("unknown field %q%s", f.Path, f.Suggestion)
}

// Decode fills a value from JSON, and lists the keys that its type does not have. As in Kubernetes, case counts.
func Decode(data []byte, into any) (unknown []UnknownFieldError, err error) {
	problems, err := json.UnmarshalStrict(data, into, json.DisallowUnknownFields)
	for _, problem := range problems {
		if field, ok := errors.AsType[json.FieldError](problem); ok {
			unknown = append(unknown, UnknownFieldError{field.FieldPath(), suggestAt(reflect.TypeOf(into), field.FieldPath())})
		}
	}
	return unknown, err
}

// DecodeStrictly is [Decode], with an error for every unknown key.
func DecodeStrictly(data []byte, into any) error {
	unknown, err := Decode(data, into)
	for _, field := range unknown {
		err = errors.Join(err, field)
	}
	return err
}

// Suggest gives the end of a message that names the struct's key which is spelt nearly like this one, or "" if none is.
func Suggest(structType reflect.Type, key string) string {
	for field := range Fields(structType) {
		if levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(field.Key)) <= min(2, len(key)/3) {
			return fmt.Sprintf("; did you mean %q?", field.Key)
		}
	}
	return ""
}

// suggestAt follows a path through structs and lists, to the struct that lacks its last key.
func suggestAt(goType reflect.Type, path string) string {
	for goType.Kind() == reflect.Pointer || goType.Kind() == reflect.Slice {
		goType = goType.Elem()
	}
	if goType.Kind() != reflect.Struct {
		return ""
	}
	first, rest, goesOn := strings.Cut(path, ".")
	if !goesOn {
		return Suggest(goType, first)
	}

	key, _, _ := strings.Cut(first, "[")
	if key == "" { // the path starts with an index
		return suggestAt(goType, rest)
	}
	for field := range Fields(goType) {
		if field.Key == key {
			return suggestAt(field.Type, rest)
		}
	}
	return ""
}
