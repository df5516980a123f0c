// Package generated keeps the passwords, keys and certificates that a chart makes anew each time it is rendered.
//
// What differs between two renders of the same input is generated. [Keep] finds what stood in its place at the last push, and
// puts that back wherever the new value appears. The written text around it is this push's. Start at [Keep].
package generated

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
)

const (
	// The search for earlier values is quadratic, so what it searches is bounded.
	maxParts     = 2000
	maxTextBytes = 2 << 20
	// minUnique is the shortest value that is taken to be the same one wherever it appears.
	minUnique = 6
)

var checksum = lazy.Regexp(`^[0-9a-f]{32,}$`)

// Keep edits the objects of a render, so that they have the generated values of the previous push. second is another render of
// the same input.
//
// Charts use a random name to run a Job again, and a random annotation to restart pods, so those stay new.
func Keep(objects, second, previous []map[string]any) error {
	fields := generatedFields(objects, second, previous)
	parts, size := 0, 0
	for _, f := range fields {
		size += len(f.text)
	}
	if size > maxTextBytes {
		return fault.TooLarge.Errorf("the fields with generated values are larger than %d MiB", maxTextBytes>>20)
	}
	for _, f := range fields {
		f.patterns = patternsOf(f.text, f.other)
		parts += len(f.parts())
	}
	if parts > maxParts {
		return fault.TooLarge.Errorf("the chart generates more than %d values", maxParts)
	}

	// Where one value has had two, the Secret's is the one that counts.
	slices.SortStableFunc(fields, func(a, b *field) int { return cmp.Compare(a.role, b.role) })
	for _, f := range fields {
		f.findEarlier()
	}
	earlier := earlierValues(fields)
	renewCertificates := !certificatesFit(fields, earlier)

	// Annotations come last, so this is first asked when all else has been restored.
	changed := sync.OnceValue(func() bool { return configurationChanged(objects, previous) })
	for _, f := range fields {
		if f.role != restartAnnotation || checksum().MatchString(f.text) && !changed() {
			f.restore(earlier, renewCertificates)
		}
	}
	return nil
}

// earlierValues maps each new value to the one that it would replace.
func earlierValues(fields []*field) map[string]string {
	earlier := map[string]string{}
	for _, f := range fields {
		for i, part := range f.parts() {
			value := bare(part)
			switch _, known := earlier[value]; {
			case f.role == objectName: // what refers to the object must keep its new name
				earlier[value] = value
			case !known && f.earlier[i] != "" && len(value) >= minUnique && f.role != restartAnnotation:
				earlier[value] = bare(f.earlier[i])
				earlier[part] = f.earlier[i]
			}
		}
	}
	return earlier
}

// bare is a generated part without the quotes or the line break that may have been counted with it.
func bare(part string) string { return strings.Trim(part, "\"'\n") }

// certificatesFit reports whether each certificate has an earlier one for the same names. If one has not, all must be new,
// since the key of the authority that signed the others is gone.
func certificatesFit(fields []*field, earlier map[string]string) bool {
	for _, f := range fields {
		for _, part := range f.parts() {
			if certifiedNames(part) != certifiedNames(earlier[bare(part)]) {
				return false
			}
		}
	}
	return true
}

func certifiedNames(text string) (names string) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			names += fmt.Sprintln(certificate.Subject, certificate.DNSNames, certificate.IPAddresses)
		}
	}
	return names
}

// configurationChanged reports whether a ConfigMap or a Secret differs from the previous push's, which a checksum must then show.
func configurationChanged(objects, previous []map[string]any) bool {
	return slices.ContainsFunc(objects, func(now map[string]any) bool {
		if now["kind"] != "ConfigMap" && !object.IsSecret(now) {
			return false
		}
		before := namesake(previous, now)
		return slices.ContainsFunc([]string{"data", "stringData", "binaryData"}, func(key string) bool {
			return !reflect.DeepEqual(now[key], before[key])
		})
	})
}

// Overlap reports whether two sets have an object of the same kind and name.
func Overlap(objects, others []map[string]any) bool {
	return slices.ContainsFunc(objects, func(one map[string]any) bool { return namesake(others, one) != nil })
}

func namesake(objects []map[string]any, like map[string]any) map[string]any {
	for _, other := range objects {
		if object.String(other, "kind") == object.String(like, "kind") && nameOf(other) == nameOf(like) {
			return other
		}
	}
	return nil
}

func nameOf(fields map[string]any) string { return object.String(fields, "metadata", "name") }

// replaceKnown puts earlier values in the place of the new ones that a text holds.
func replaceKnown(text string, earlier map[string]string) (replaced string, whole bool) {
	if value, known := earlier[text]; known {
		return value, true
	}
	if value, known := earlier[bare(text)]; known {
		return strings.Replace(text, bare(text), value, 1), true
	}
	for _, value := range slices.Sorted(maps.Keys(earlier)) {
		text = strings.ReplaceAll(text, value, earlier[value])
	}
	return text, false
}
