package infra

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/admission/webhook/certificate"
	"postern.dev/postern/internal/kube/apply"
)

type dict = map[string]any

// helmFunctions are those of Helm's that the templates use, as far as they use
// them. Helm's own library would bring client-go with it. A test holds the two to the same objects.
func helmFunctions(templates *template.Template, lookup Lookup) template.FuncMap {
	return template.FuncMap{
		"include": func(name string, data any) (string, error) {
			var text strings.Builder
			err := templates.ExecuteTemplate(&text, name, data)
			return text.String(), err
		},
		"lookup": lookup.asHelm,
		"fail":   func(message string) (string, error) { return "", errors.New(message) },
		"genCA":  generateAuthority,
		"randBytes": func(count int) string {
			random := make([]byte, count)
			_, _ = rand.Read(random) // it never fails
			return base64.StdEncoding.EncodeToString(random)
		},

		"list":   func(items ...any) []any { return items },
		"append": func(list []any, item any) []any { return append(slices.Clip(list), item) },
		"first":  func(list []any) any { return list[0] },
		"rest":   func(list []any) []any { return list[1:] },

		"dict":  pairs,
		"get":   func(from dict, key string) any { return from[key] },
		"set":   func(in dict, key string, value any) dict { in[key] = value; return in },
		"unset": func(in dict, key string) dict { delete(in, key); return in },
		"merge": mergeFlat,
		"dig":   dig,

		"int":      func(number float64) int { return int(number) },
		"quote":    strconv.Quote,
		"contains": func(part, whole string) bool { return strings.Contains(whole, part) },
		"nindent": func(width int, text string) string {
			return strings.ReplaceAll("\n"+text, "\n", "\n"+strings.Repeat(" ", width))
		},
		"regexMatch": regexp.MatchString,
		"splitList":  splitList,
		"sha256sum":  func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) },
		"b64enc":     func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) },
		"b64dec":     func(text string) (string, error) { return asText(base64.StdEncoding.DecodeString(text)) },
		"toJson":     func(value any) (string, error) { return asText(json.Marshal(value)) },
		"toYaml":     func(value any) (string, error) { return asText(yaml.Marshal(value)) },
		"fromYaml": func(text string) (parsed dict, err error) {
			err = yaml.Unmarshal([]byte(text), &parsed)
			return parsed, err
		},
	}
}

// A lookupError is no fault of a template's, so it is reported without the template's position.
type lookupError struct{ cause error }

func (e lookupError) Error() string { return e.cause.Error() }

func (l Lookup) asHelm(apiVersion, kind, namespace, name string) (dict, error) {
	found, err := l(apply.Ref{Type: apply.Type{APIVersion: apiVersion, Kind: kind}, Namespace: namespace, Name: name})
	switch {
	case err != nil:
		return nil, lookupError{err}
	case found == nil:
		return dict{}, nil
	}
	return found.Object, nil
}

func generateAuthority(name string, days int) (dict, error) {
	authority, err := certificate.NewAuthority(name, time.Now(), time.Duration(days)*24*time.Hour)
	if err != nil {
		return nil, err
	}
	return dict{"Cert": string(authority.CertPEM), "Key": string(authority.KeyPEM)}, nil
}

func pairs(items ...any) dict {
	result := dict{}
	for pair := range slices.Chunk(items, 2) {
		result[fmt.Sprint(pair[0])] = pair[1]
	}
	return result
}

// mergeFlat lets the earlier of two maps win.
func mergeFlat(sources ...dict) dict {
	result := dict{}
	for _, source := range slices.Backward(sources) {
		maps.Copy(result, source)
	}
	return result
}

// dig takes keys, then a fallback, then the map to look in.
func dig(arguments ...any) any {
	last := len(arguments) - 1
	value := arguments[last]
	for _, key := range arguments[:last-1] {
		parent, _ := value.(dict)
		if value = parent[fmt.Sprint(key)]; value == nil {
			return arguments[last-1]
		}
	}
	return value
}

func splitList(separator, text string) []any {
	var items []any
	for item := range strings.SplitSeq(text, separator) {
		items = append(items, item)
	}
	return items
}

func asText(data []byte, err error) (string, error) { return string(data), err }
