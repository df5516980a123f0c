package typecheck

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A walker compares JSON values with Go types. Unlike a decoder, it finds every problem, and gives each one's whole path.
// It holds the fields of each struct that it has met, by their JSON names.
type walker map[reflect.Type]map[string]reflect.Type

// unfilled matches a variable that was left as text, and may yet become a number or a quantity.
var unfilled = regexp.MustCompile(`\{\{\s*postern\.`)

// check gives a value's problems, each with its path from that value.
func (w walker) check(value any, want reflect.Type) []Problem {
	if want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	text, isText := value.(string)
	if value == nil || want.Kind() != reflect.String && unfilled.MatchString(text) {
		return nil
	}
	switch want {
	case reflect.TypeFor[resource.Quantity]():
		return require(isQuantity(value), "must be a quantity, such as 500m or 128Mi")
	case reflect.TypeFor[intstr.IntOrString]():
		return require(isText || fits(value, reflect.TypeFor[int32]()), "must be a whole number or a string")
	case reflect.TypeFor[[]byte]():
		return require(isBase64(value), "must be base64")
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[metav1.FieldsV1]():
		return nil // a cluster sets these
	}
	switch want.Kind() {
	case reflect.Struct, reflect.Map:
		return w.checkMap(value, want)
	case reflect.Slice:
		return w.checkList(value, want.Elem())
	case reflect.String:
		if kind := reflect.TypeOf(value).Kind(); kind == reflect.Map || kind == reflect.Slice {
			return require(false, "must be a string")
		}
		return require(isText, "must be a string; quote it")
	case reflect.Bool:
		_, isBool := value.(bool)
		return require(isBool, "must be true or false, without quotes")
	case reflect.Int32, reflect.Int64:
		if isText {
			return require(false, "must be a number, without quotes; a variable needs '| int'")
		}
		return require(fits(value, want), "must be a whole number that fits an "+want.Kind().String())
	}
	return nil
}

func (w walker) checkMap(value any, want reflect.Type) (problems []Problem) {
	entries, isMap := value.(map[string]any)
	if !isMap {
		return require(false, "must be a map")
	}
	for key, entry := range entries {
		var found []Problem
		segment := ".%s%s"
		if want.Kind() == reflect.Map {
			found, segment = w.check(entry, want.Elem()), "[%s]%s"
		} else if field, known := w.fieldsOf(want)[key]; !known {
			found = []Problem{{Message: "Kubernetes " + Release + " has no such field", Unknown: true}}
		} else if key != "status" { // which is never written
			found = w.check(entry, field)
		}
		for _, problem := range found {
			problem.Field = fmt.Sprintf(segment, key, problem.Field)
			problems = append(problems, problem)
		}
	}
	return problems
}

func (w walker) checkList(value any, want reflect.Type) (problems []Problem) {
	items, isList := value.([]any)
	if !isList {
		return require(false, "must be a list")
	}
	for index, item := range items {
		for _, problem := range w.check(item, want) {
			problem.Field = fmt.Sprintf("[%d]%s", index, problem.Field)
			problems = append(problems, problem)
		}
	}
	return problems
}

func (w walker) fieldsOf(parent reflect.Type) map[string]reflect.Type {
	if fields, known := w[parent]; known {
		return fields
	}
	fields := map[string]reflect.Type{}
	for field := range parent.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field.Type
		} else if field.Anonymous {
			maps.Copy(fields, w.fieldsOf(field.Type))
		}
	}
	w[parent] = fields
	return fields
}

func require(ok bool, message string) []Problem {
	if ok {
		return nil
	}
	return []Problem{{Message: message}}
}

// fits reports whether a value is a number that an integer type can hold.
func fits(value any, integer reflect.Type) bool {
	switch number := value.(type) {
	case int64:
		return !integer.OverflowInt(number)
	case float64:
		return number == math.Trunc(number) && math.Abs(number) < math.MaxInt64 && fits(int64(number), integer)
	case json.Number:
		parsed, err := number.Float64()
		return err == nil && fits(parsed, integer)
	}
	return false
}

func isBase64(value any) bool {
	text, isText := value.(string)
	_, err := base64.StdEncoding.DecodeString(text)
	return isText && err == nil
}

// endless matches a quantity that its parser would expand digit by digit, for minutes.
var endless = regexp.MustCompile(`[eE][-+]?\d{4}|\d{100}`)

func isQuantity(value any) bool {
	text := strings.TrimSpace(fmt.Sprint(value))
	if endless.MatchString(text) {
		return false
	}
	_, err := resource.ParseQuantity(text)
	return err == nil
}
