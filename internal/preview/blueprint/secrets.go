package blueprint

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"

	"postern.dev/postern/internal/kube/object"
)

const (
	maxSecrets   = 100
	secretLength = 32
)

// Secrets are an environment's values of {{ postern.secret.NAME }}, by name.
type Secrets map[string]string

// Value makes a value if the name has none yet. It is letters and digits, which need no quoting anywhere, and it starts
// with a letter so that no reader takes it for a number.
func (s Secrets) Value(name string) (string, error) {
	switch {
	case s[name] != "":
	case !varPattern().MatchString(name):
		return "", fmt.Errorf("%.80q is not a name of letters, digits, '_', '.' and '-'", name)
	case len(s) >= maxSecrets:
		return "", fmt.Errorf("an environment has at most %d generated secrets", maxSecrets)
	default:
		s[name] = ("p" + rand.Text() + rand.Text())[:secretLength]
	}
	return s[name], nil
}

// Redactor returns a function that masks the values in a text.
func (s Secrets) Redactor() func(text string) string {
	var pairs []string
	for _, value := range s {
		pairs = append(pairs, value, object.Masked, base64.StdEncoding.EncodeToString([]byte(value)), object.Masked)
	}
	return strings.NewReplacer(pairs...).Replace
}

// HiddenSecret stands in for every generated secret where there is no environment to have one.
func HiddenSecret(name string) (string, error) {
	_, err := Secrets{}.Value(name)
	return "generated-secret-" + name, err
}
