package generated

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"postern.dev/postern/internal/kube/object"
)

// encodedPEM is how a PEM block begins in base64, as in a webhook's caBundle.
const encodedPEM = "LS0tLS1CRUdJTi"

// A role is what a field is for. Fields are restored in this order.
type role int

const (
	objectName role = iota
	secretValue
	otherValue
	restartAnnotation
)

// A field is a text that differs between two renders.
type field struct {
	role role
	// text, other and previous are the field in each render and at the previous push, decoded.
	text, other, previous string
	set                   func(text string)

	patterns []pattern
	// earlier has what the previous push had for each generated part, or "".
	earlier []string
}

func (f *field) parts() (parts []string) {
	for _, p := range f.patterns {
		parts = append(parts, p.generated()...)
	}
	return parts
}

func (f *field) findEarlier() {
	var unused []string
	for _, line := range lines(f.previous) {
		unused = append(unused, strings.Join(line, ""))
	}
	if len(f.patterns) == 1 {
		unused = []string{f.previous}
	}
	// A line that is all written text cannot be where a generated value stood.
	written := map[string]bool{}
	for _, p := range f.patterns {
		written[p[0]] = written[p[0]] || len(p) == 1
	}
	unused = slices.DeleteFunc(unused, func(line string) bool { return written[line] })

	found := make([][]string, len(f.patterns))
	for i, p := range f.patterns {
		if len(p) == 1 {
			continue
		}
		if at := slices.IndexFunc(unused, func(line string) bool { return p.match(line) != nil }); at >= 0 {
			found[i] = p.match(unused[at])
			unused = slices.Delete(unused, at, at+1)
		}
	}
	for i, p := range f.patterns {
		for index := len(found[i]); index < len(p)/2; index++ {
			found[i] = append(found[i], p.findNear(index, strings.Join(unused, "")))
		}
	}
	f.earlier = slices.Concat(found...)
}

func (f *field) restore(earlier map[string]string, renewCertificates bool) {
	var text strings.Builder
	next := 0
	for _, p := range f.patterns {
		for i, part := range p {
			if i%2 == 1 {
				if !renewCertificates || !strings.Contains(part, "-----BEGIN ") {
					part = restored(part, f.earlier[next], earlier)
				}
				next++
			}
			text.WriteString(part)
		}
	}
	f.set(text.String())
}

// restored prefers what a value was elsewhere, so that all who share a password go on sharing it.
func restored(part, before string, earlier map[string]string) string {
	replaced, whole := replaceKnown(part, earlier)
	if whole || before == "" {
		return replaced
	}
	return before
}

// generatedFields lists the texts that differ between two renders.
func generatedFields(objects, second, previous []map[string]any) []*field {
	var w walker
	for i, first := range objects {
		other := namesake(second, first)
		if other == nil && len(second) == len(objects) { // its name is generated
			other = second[i]
		}
		w.isSecret = object.IsSecret(first)
		w.compare(nil, first, other, namesake(previous, first), nil)
	}
	return w.fields
}

type walker struct {
	isSecret bool
	fields   []*field
}

// compare walks one value of each render and of the previous push. set replaces the first.
func (w *walker) compare(path []string, first, second, previous any, set func(any)) {
	switch value := first.(type) {
	case map[string]any:
		other, _ := second.(map[string]any)
		before, _ := previous.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(value)) {
			w.compare(append(path, key), value[key], other[key], before[key], func(v any) { value[key] = v })
		}
	case []any:
		other, _ := second.([]any)
		before, _ := previous.([]any)
		for i, element := range value[:min(len(value), len(other))] {
			w.compare(append(path, ""), element, other[i], counterpart(before, element, i), func(v any) { value[i] = v })
		}
	case string:
		if other, isText := second.(string); isText && other != value {
			before, _ := previous.(string)
			w.add(path, &field{text: value, other: other, previous: before, set: func(text string) { set(text) }})
		}
	case int64:
		if _, wasNumber := previous.(int64); wasNumber && second != first && w.roleOf(path) != restartAnnotation {
			set(previous)
		}
	}
}

// counterpart finds an element of the previous push's list, in which it may have moved: by name, by flag, or else by position.
func counterpart(list []any, element any, index int) any {
	key := keyOf(element)
	for _, other := range list {
		if key != "" && keyOf(other) == key {
			return other
		}
	}
	if index < len(list) && keyOf(list[index]) == key {
		return list[index]
	}
	return nil
}

func keyOf(element any) string {
	if text, isText := element.(string); isText {
		if flag, _, found := strings.Cut(text, "="); found && strings.HasPrefix(flag, "--") {
			return flag
		}
	}
	named, _ := element.(map[string]any)
	return object.String(named, "name")
}

func (w *walker) add(path []string, f *field) {
	f.role = w.roleOf(path)
	if f.role != secretValue && differOnlyInTime(f.text, f.other) {
		return
	}
	if w.isSecret && path[0] == "data" || strings.HasPrefix(f.text, encodedPEM) {
		set := f.set
		f.text, f.other, f.previous = decode(f.text), decode(f.other), decode(f.previous)
		f.set = func(text string) { set(base64.StdEncoding.EncodeToString([]byte(text))) }
	}
	if f.text != "" {
		w.fields = append(w.fields, f)
	}
}

func (w *walker) roleOf(path []string) role {
	switch {
	case slices.Equal(path, []string{"metadata", "name"}):
		return objectName
	case w.isSecret:
		return secretValue
	case strings.Contains(strings.Join(path, "."), "template.metadata.annotations."):
		return restartAnnotation
	}
	return otherValue
}

// decode gives "" for what is not base64, which is the apiserver's to refuse.
func decode(text string) string {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return ""
	}
	return string(data)
}
