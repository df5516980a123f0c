package config

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/config/schema"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/document"
)

// readFile lays a postern.yaml over the configuration, and reports every mistake in it with its line.
func (c *Config) readFile(path string, data []byte) error {
	documents, err := document.ParseYAML12(path, data)
	if err != nil || len(documents) == 0 {
		return err
	}
	if len(documents) > 1 {
		return documents[1].Errorf("there must be only one document")
	}

	reader := fileReader{source: documents[0]}
	// A newer format's keys would all be "unknown", which would hide the cause.
	if version, ok := documents[0].Object().Object["version"].(int64); ok && version != FormatVersion {
		reader.fail([]string{"version"}, fmt.Errorf("this Postern reads version %d, not %d", FormatVersion, version))
		return errors.Join(reader.problems...)
	}
	reader.read(nil, documents[0].Value, reflect.ValueOf(c).Elem())
	if maskPassword(c.Redis) != c.Redis {
		reader.fail([]string{"redis"}, errors.New("the file may hold no password; use redisPassword"))
	}
	return errors.Join(reader.problems...)
}

// A fileReader decodes as encoding/json would, but knows the line of each value.
type fileReader struct {
	source   document.Document
	problems []error
}

func (r *fileReader) fail(path []string, err error) {
	if len(path) > 0 {
		err = fmt.Errorf("%s: %w", strings.Join(path, "."), err)
	}
	r.problems = append(r.problems, fmt.Errorf("%s:%d: %w", r.source.File, r.source.LineOf(path...), err))
}

func (r *fileReader) read(path []string, value any, into reflect.Value) {
	if value == nil {
		return
	}
	fields, isMap := value.(map[string]any)
	items, isList := value.([]any)
	text, isText := value.(string)
	short, hasShorthand := into.Addr().Interface().(interface{ SetShorthand(text string) })
	switch kind := into.Kind(); {
	case isText && hasShorthand:
		short.SetShorthand(text)
	case decodesItself(into):
		r.readLeaf(path, value, into)
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		r.read(path, value, into.Elem())
	case kind == reflect.Struct && isMap:
		r.readStruct(path, fields, into)
	case kind == reflect.Map && isMap:
		into.Set(reflect.MakeMap(into.Type()))
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			entry := reflect.New(into.Type().Elem()).Elem()
			r.read(append(path, key), fields[key], entry)
			into.SetMapIndex(reflect.ValueOf(key).Convert(into.Type().Key()), entry)
		}
	case kind == reflect.Slice && isList:
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		for i, item := range items {
			r.read(append(path, strconv.Itoa(i)), item, into.Index(i))
		}
	case kind == reflect.Interface:
		into.Set(reflect.ValueOf(value))
	default:
		r.readLeaf(path, value, into)
	}
}

func decodesItself(value reflect.Value) bool {
	switch value.Addr().Interface().(type) {
	case json.Unmarshaler, encoding.TextUnmarshaler:
		return true
	}
	return false
}

func (r *fileReader) readStruct(path []string, values map[string]any, into reflect.Value) {
	var known []string
	for field := range schema.Fields(into.Type()) {
		known = append(known, field.Key)
		if values[field.Key] == nil {
			continue
		}

		fieldPath := slices.Concat(path, []string{field.Key})
		target := into.FieldByIndex(field.Index)
		before := len(r.problems)
		r.read(fieldPath, values[field.Key], target)
		err := checkEnum(target, field.Enum())
		if err != nil && len(r.problems) == before {
			r.fail(fieldPath, err)
		}
		if field.Tag.Get("path") == "true" {
			r.resolvePaths(target)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, key) {
			r.fail(append(path, key), errors.New("unknown key"+schema.Suggest(into.Type(), key)))
		}
	}
}

func (r *fileReader) readLeaf(path []string, value any, into reflect.Value) {
	var err error
	if duration, ok := into.Addr().Interface().(*metav1.Duration); ok {
		duration.Duration, err = parseDuration(fmt.Sprint(value))
	} else {
		encoded, _ := json.Marshal(value) // it was parsed a moment ago
		err = json.Unmarshal(encoded, into.Addr().Interface())
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("it must be %s", wanted(mismatch.Type))
	}
	if err != nil {
		r.fail(path, err)
	}
	if ref, ok := into.Addr().Interface().(*secret.Ref); ok {
		r.resolvePaths(reflect.ValueOf(&ref.File).Elem())
	}
}

// resolvePaths makes relative paths count from the file's folder, and leaves addresses as they are.
func (r *fileReader) resolvePaths(paths reflect.Value) {
	if paths.Kind() == reflect.Slice {
		for i := range paths.Len() {
			r.resolvePaths(paths.Index(i))
		}
		return
	}
	path := paths.String()
	if path != "" && !filepath.IsAbs(path) && !strings.Contains(path, "://") && !strings.HasPrefix(path, "builtin:") {
		paths.SetString(filepath.Join(filepath.Dir(r.source.File), path))
	}
}

func wanted(goType reflect.Type) string {
	switch goType.Kind() {
	case reflect.String:
		return "text; put it in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a map of keys to values"
	default:
		return "a number that fits " + goType.Kind().String()
	}
}
