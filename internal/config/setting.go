package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/config/schema"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/document/lazy"
)

// A Setting is one value with a key, a flag and a variable.
type Setting struct {
	// Area is the lower-case name of the embedded struct that declares it.
	Area                string
	Key, Flag, Variable string
	Help, Default       string
	Enum                []string

	goType reflect.Type
	index  []int
}

// Settings lists every setting, in the order of [Config].
func Settings() []Setting { return slices.Clone(allSettings()) }

var allSettings = sync.OnceValue(func() []Setting { return settingsOf(reflect.TypeFor[Config](), "", nil) })

var wordStart = lazy.Regexp(`([a-z0-9])([A-Z])`)

func settingsOf(structType reflect.Type, prefix string, parent []int) []Setting {
	var settings []Setting
	for field := range schema.Fields(structType) {
		key, index := prefix+field.Key, slices.Concat(parent, field.Index)
		if field.Tag.Get("help") == "" {
			if field.Type.Kind() == reflect.Struct {
				settings = append(settings, settingsOf(field.Type, key+".", index)...)
			}
			continue
		}
		derived := strings.ToLower(strings.ReplaceAll(wordStart().ReplaceAllString(key, "$1-$2"), ".", "-"))
		flag := cmp.Or(field.Tag.Get("flag"), derived)
		settings = append(settings, Setting{
			Area:     strings.ToLower(reflect.TypeFor[Config]().Field(index[0]).Name),
			Key:      key,
			Flag:     flag,
			Variable: "POSTERN_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")),
			Help:     field.Tag.Get("help"),
			Default:  field.Tag.Get("default"),
			Enum:     field.Enum(),
			goType:   field.Type,
			index:    index,
		})
	}
	return settings
}

// IsSecret reports whether the setting is a reference to a secret.
func (s Setting) IsSecret() bool { return s.goType == reflect.TypeFor[secret.Ref]() }

// set stores what a flag, a variable or a default says. A list takes every
// text, split at commas; anything else takes the last.
func (s Setting) set(config *Config, texts ...string) error {
	target := reflect.ValueOf(config).Elem().FieldByIndex(s.index)
	text := texts[len(texts)-1]
	var err error
	switch into := target.Addr().Interface().(type) {
	case *secret.Ref:
		*into, err = secret.ParseRef(text)
	case *metav1.Duration:
		into.Duration, err = parseDuration(text)
	case *bool:
		if *into, err = strconv.ParseBool(text); err != nil {
			err = fmt.Errorf("%q is neither true nor false", text)
		}
	case *[]string:
		*into = splitList(texts)
	case *int:
		if *into, err = strconv.Atoi(text); err != nil {
			err = fmt.Errorf("%q is not a whole number", text)
		}
	default:
		target.SetString(text)
	}
	return cmp.Or(err, checkEnum(target, s.Enum))
}

func parseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 90s, 30m or 72h", text)
	}
	return duration, nil
}

func splitList(texts []string) []string {
	var items []string
	for item := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func checkEnum(value reflect.Value, allowed []string) error {
	switch {
	case len(allowed) == 0:
	case value.Kind() == reflect.Slice:
		for i := range value.Len() {
			if err := checkEnum(value.Index(i), allowed); err != nil {
				return err
			}
		}
	case value.Kind() == reflect.String && !slices.Contains(allowed, value.String()):
		return fmt.Errorf("%q is not one of %s", value.String(), strings.Join(allowed, ", "))
	}
	return nil
}
