// Package location is the language in which Gatekeeper's mutators say where they write, such as spec.containers[name: *].image.
// Start at [Parse], and then [Location.Edit].
package location

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"postern.dev/postern/internal/document/lazy"
)

// A Location leads from the root of an object to some of its values. It is never empty, and starts with a field.
type Location []Step

// A Step is a field of a map, or those items of a list that have a key.
type Step struct {
	// Name is the field, or for items the field that is their key.
	Name  string
	Items bool
	// Key is a string or a [json.Number]. It is nil for every item.
	Key any
}

const (
	space = `[ \t\r\n]*`
	name  = `([A-Za-z_-][\w-]*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')`
	items = `\[` + space + name + space + `:` + space + `(?:\*|(\d+)|` + name + `)` + space + `\]`
)

var (
	// segment is what stands between two dots. Its groups are the field, the key's field, and the key as a number or as a name.
	segment = lazy.Regexp(`(?s)^` + space + name + space + `(?:` + items + space + `)?`)
	escape  = lazy.Regexp(`(?s)\\(.)`)
)

// Parse reads a location.
func Parse(text string) (Location, error) {
	if text == "" {
		return nil, errors.New("it is empty")
	}
	var location Location
	for rest, more := text, true; more; {
		parts := segment().FindStringSubmatch(rest)
		if parts == nil {
			return nil, fmt.Errorf("%q: expected a field's name at column %d", text, len(text)-len(rest)+1)
		}
		steps, err := stepsOf(parts[1], parts[2], parts[3], parts[4])
		if err != nil {
			return nil, fmt.Errorf("%q: %w", text, err)
		}
		location = append(location, steps...)

		rest, more = strings.CutPrefix(rest[len(parts[0]):], ".")
		if !more && rest != "" {
			return nil, fmt.Errorf("%q: expected a dot, [key: value] or [key: *] at column %d; quote a name that has other characters",
				text, len(text)-len(rest)+1)
		}
	}
	return location, nil
}

func stepsOf(field, keyField, number, key string) ([]Step, error) {
	steps := []Step{{Name: unquote(field)}}
	if keyField == "" {
		return steps, nil
	}
	selected := Step{Name: unquote(keyField), Items: true}
	switch {
	case number != "":
		value, err := strconv.ParseInt(number, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("the key %s is too large", number)
		}
		selected.Key = json.Number(strconv.FormatInt(value, 10))
	case key != "":
		selected.Key = unquote(key)
	}
	return append(steps, selected), nil
}

func unquote(word string) string {
	if word[0] != '"' && word[0] != '\'' {
		return word
	}
	return escape().ReplaceAllString(word[1:len(word)-1], "$1")
}

// Last gives the step that is written to.
func (l Location) Last() Step { return l[len(l)-1] }

// StartsWith reports whether the location leads through another.
func (l Location) StartsWith(prefix Location) bool {
	return len(prefix) <= len(l) && slices.Equal(l[:len(prefix)], prefix)
}

// EndsAtKey reports whether the location is the very field that selects its item.
func (l Location) EndsAtKey() bool {
	return len(l) > 1 && l[len(l)-2].Items && l[len(l)-2].Name == l.Last().Name
}

func (l Location) String() string {
	var text strings.Builder
	for _, step := range l {
		switch {
		case !step.Items:
			text.WriteString("." + step.Name)
		case step.Key == nil:
			fmt.Fprintf(&text, "[%s: *]", step.Name)
		default:
			fmt.Fprintf(&text, "[%s: %v]", step.Name, step.Key)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}
