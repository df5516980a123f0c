package bundled

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/config/schema"
	"postern.dev/postern/internal/config/secret"
)

// A setting is where in the configuration a value is.
type setting struct {
	key     string
	section reflect.Type // the top-level struct of config.Config that holds it
	isPath  bool
}

var provisionerSections = []reflect.Type{
	reflect.TypeFor[config.Environment](), reflect.TypeFor[config.Runs](), reflect.TypeFor[config.Forge](),
}

func (s setting) child(key string) setting {
	s.key = strings.TrimPrefix(s.key+"."+key, ".")
	return s
}

func (s setting) isProvisionerOnly() bool { return slices.Contains(provisionerSections, s.section) }

// isProvisionerCredential includes an issuer's client secret. It signs the sessions, so whoever reads it can be an admin.
func (s setting) isProvisionerCredential() bool {
	return s.isProvisionerOnly() || s.section == reflect.TypeFor[config.Access]()
}

// walk visits, in a stable order, every path and every secret reference that is set. The visitor may change them.
func walk(value reflect.Value, at setting, visit func(setting, reflect.Value) error) error {
	var problems []error
	switch kind := value.Kind(); {
	case value.IsZero():
	case value.Type() == reflect.TypeFor[secret.Ref](), kind == reflect.String && at.isPath:
		return visit(at, value)
	case kind == reflect.Pointer:
		return walk(value.Elem(), at, visit)
	case kind == reflect.Struct:
		for field := range schema.Fields(value.Type()) {
			member := at.child(field.Key)
			member.isPath = field.Tag.Get("path") == "true"
			if member.section == nil {
				member.section = value.Type().Field(field.Index[0]).Type
			}
			problems = append(problems, walk(value.FieldByIndex(field.Index), member, visit))
		}
	case kind == reflect.Slice:
		for i := range value.Len() {
			problems = append(problems, walk(value.Index(i), at.child(strconv.Itoa(i)), visit))
		}
	case kind == reflect.Map:
		byText := func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) }
		for _, key := range slices.SortedFunc(value.Seq(), byText) {
			entry := reflect.New(value.Type().Elem()).Elem() // a map's own entries cannot be changed
			entry.Set(value.MapIndex(key))
			problems = append(problems, walk(entry, at.child(key.String()), visit))
			value.SetMapIndex(key, entry)
		}
	}
	return errors.Join(problems...)
}
