package source

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"strings"
	"unicode/utf8"

	"postern.dev/postern/plan"
)

const tokenPrefix = "posternvar"

var (
	anyVariable      = regexp.MustCompile(`\{\{ *[A-Za-z_][\w.| -]*\}\}`)
	prefixedVariable = regexp.MustCompile(`\{\{ *postern\.[\w.| -]*\}\}`)
	token            = regexp.MustCompile(tokenPrefix + `[0-9a-f]{12}`)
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

func (t *tokens) hide(data []byte) []byte {
	if !bytes.Contains(data, []byte("{{")) || !utf8.Valid(data) {
		return data
	}
	return t.pattern.ReplaceAllFunc(data, func(written []byte) []byte {
		// The word follows the value, so that a generated ConfigMap's name does, and its
		// pods restart. A variable with no value is for the plan to report.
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
	return token.ReplaceAllStringFunc(text, func(word string) string {
		if written, ours := t.written[word]; ours {
			return written
		}
		return word
	})
}

// showInSecret moves encoded values that hold variables to stringData, where a plan sees them.
func (t *tokens) showInSecret(object map[string]any) {
	if object["kind"] != "Secret" || len(t.written) == 0 {
		return
	}
	data, _ := object["data"].(map[string]any)
	for key, value := range data {
		encoded, _ := value.(string)
		decoded, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || !strings.Contains(string(decoded), tokenPrefix) {
			continue
		}
		texts, _ := object["stringData"].(map[string]any)
		if texts == nil {
			texts = map[string]any{}
			object["stringData"] = texts
		}
		if _, overridden := texts[key]; !overridden {
			texts[key] = t.show(string(decoded))
		}
		delete(data, key)
	}
}
