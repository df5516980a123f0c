package source

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"strings"
	"unicode/utf8"

	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/plan"
)

const tokenPrefix = "posternvar"

var (
	anyVariable      = lazy.Regexp(`\{\{ *[A-Za-z_][\w.| -]*\}\}`)
	prefixedVariable = lazy.Regexp(`\{\{ *postern\.[\w.| -]*\}\}`)
	token            = lazy.Regexp(tokenPrefix + `[0-9a-f]{12}`)
)

// tokens carry variables through Kustomize and Helm as plain words, which are
// valid wherever a name, a tag or a scalar is.
type tokens struct {
	variables plan.Variables
	pattern   *regexp.Regexp
	written   map[string]string
}

func newTokens(variables plan.Variables, pattern *regexp.Regexp) *tokens {
	return &tokens{variables: variables, pattern: pattern, written: map[string]string{}}
}

// hide replaces each variable by a word, and show puts the variable back.
func (t *tokens) hide(data []byte) []byte {
	if !bytes.Contains(data, []byte("{{")) || !utf8.Valid(data) {
		return data
	}
	return t.pattern.ReplaceAllFunc(data, func(written []byte) []byte {
		// The word depends on the value, so that a new value renames a generated ConfigMap and
		// restarts its pods. A variable with no value is for the plan to report.
		value, _ := t.variables.Text(string(written))
		sum := sha256.Sum256([]byte(string(written) + value))
		word := tokenPrefix + hex.EncodeToString(sum[:6])
		t.written[word] = string(written)
		return []byte(word)
	})
}

func (t *tokens) show(text string) string {
	if len(t.written) == 0 {
		return text
	}
	return token().ReplaceAllStringFunc(text, func(word string) string { return cmp.Or(t.written[word], word) })
}

// showInSecret moves encoded values that hold variables to stringData, where a plan sees them.
func (t *tokens) showInSecret(fields map[string]any) {
	if fields["kind"] != "Secret" || len(t.written) == 0 {
		return
	}
	data := object.Map(fields, "data")
	for key := range data {
		decoded, err := base64.StdEncoding.DecodeString(object.String(data, key))
		if err != nil || !strings.Contains(string(decoded), tokenPrefix) {
			continue
		}
		texts := object.Map(fields, "stringData")
		if texts == nil {
			texts = map[string]any{}
			fields["stringData"] = texts
		}
		if _, overridden := texts[key]; !overridden {
			texts[key] = t.show(string(decoded))
		}
		delete(data, key)
	}
}
