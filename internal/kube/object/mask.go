package object

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	// Masked stands for a Secret's value in admission's messages, logs and reports.
	Masked = "[masked]"
	// shortestRedacted spares messages from losing every "1" or "on" that a Secret happens to hold.
	shortestRedacted = 4
)

// secretFields are the members of a Secret that hold its values.
var secretFields = []string{"data", "stringData"}

// IsSecret reports whether an object is a core Secret.
func IsSecret(object map[string]any) bool {
	return object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

// ReplaceSecretValues returns a shallow copy of a Secret in which each value, under data or stringData, is what mask gives.
// Either field is dropped if it is not a map, since it could hold a value all the same.
func ReplaceSecretValues(secret map[string]any, mask func(field, key string) string) map[string]any {
	secret = maps.Clone(secret)
	for _, field := range secretFields {
		values, isMap := secret[field].(map[string]any)
		if !isMap {
			delete(secret, field)
			continue
		}

		replaced := make(map[string]any, len(values))
		for key := range values {
			replaced[key] = mask(field, key)
		}
		secret[field] = replaced
	}
	return secret
}

// MaskSecret returns a copy of a Secret with [Masked] for each value. The keys stay, and the copy is still a valid Secret.
func MaskSecret(secret map[string]any) map[string]any {
	masked := ReplaceSecretValues(secret, func(field, _ string) string {
		if field == "data" {
			return base64.StdEncoding.EncodeToString([]byte(Masked))
		}
		return Masked
	})
	annotations := maps.Clone(Map(secret, "metadata", "annotations"))
	if annotations == nil {
		return masked
	}

	// kubectl is not the only tool that keeps a copy of the object in an annotation.
	redact := Redactor(secret)
	for key, value := range annotations {
		if text, ok := value.(string); ok {
			annotations[key] = redact(text)
		}
	}
	if annotations[corev1.LastAppliedConfigAnnotation] != nil {
		annotations[corev1.LastAppliedConfigAnnotation] = Masked
	}

	metadata := maps.Clone(Map(secret, "metadata"))
	metadata["annotations"] = annotations
	masked["metadata"] = metadata
	return masked
}

// Redactor returns a function that puts [Masked] wherever a text quotes a value of these Secrets.
func Redactor(secrets ...map[string]any) func(text string) string {
	return RedactorWith(Masked, shortestRedacted, secrets...)
}

// RedactorWith is [Redactor] with another mask. It leaves alone values of fewer than shortest bytes.
func RedactorWith(mask string, shortest int, secrets ...map[string]any) func(text string) string {
	var spellings []string
	for _, secret := range secrets {
		for _, value := range secretValues(secret) {
			if len(value) >= shortest {
				spellings = append(spellings, spell(value)...)
			}
		}
	}
	// The longest goes first, or a value that begins with another would be half shown.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Compare(len(b), len(a)) })

	// One replacer reads a text once, however many values there are.
	pairs := make([]string, 0, 2*len(spellings))
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, mask)
	}
	return strings.NewReplacer(pairs...).Replace
}

// secretValues lists each value as it is written and as it decodes, and kubectl's copy of the whole Secret.
func secretValues(secret map[string]any) []string {
	values := []string{String(secret, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)}
	for _, field := range secretFields {
		for _, value := range Map(secret, field) {
			text := fmt.Sprint(value)
			decoded, _ := base64.StdEncoding.DecodeString(text)
			values = append(values, text, strings.TrimSpace(string(decoded)))
		}
	}
	return values
}

// spell gives a value as it is, and as it stands between the quotes of %q and of JSON.
func spell(value string) []string {
	quoted := strconv.Quote(value)
	encoded, _ := json.Marshal(value) // a string always encodes
	return slices.Compact([]string{value, quoted[1 : len(quoted)-1], string(encoded[1 : len(encoded)-1])})
}
