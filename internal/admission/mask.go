package admission

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"postern.dev/postern/policies/review"
)

const (
	masked = "[masked]"
	// shortestRedacted spares messages from losing every "1" or "on" that a Secret happens to hold.
	shortestRedacted = 4
	lastApplied      = "kubectl.kubernetes.io/last-applied-configuration"
)

// Mask returns the object or, for a Secret, a copy whose values are replaced. Its keys stay, and it is still a valid Secret.
func Mask(object map[string]any) map[string]any {
	if object["kind"] != "Secret" || object["apiVersion"] != "v1" {
		return object
	}
	return maskSecret(object)
}

func maskSecret(secret map[string]any) map[string]any {
	redact := redactorOf(secretValues(secret))
	secret = maps.Clone(secret)
	for field, mask := range map[string]string{"data": base64.StdEncoding.EncodeToString([]byte(masked)), "stringData": masked} {
		values, isMap := secret[field].(map[string]any)
		if !isMap {
			delete(secret, field)
			continue
		}
		replaced := make(map[string]any, len(values))
		for key := range values {
			replaced[key] = mask
		}
		secret[field] = replaced
	}
	// kubectl is not the only tool that keeps a copy of the object in an annotation.
	if metadata := child(secret, "metadata"); child(metadata, "annotations") != nil {
		metadata, annotations := maps.Clone(metadata), maps.Clone(child(metadata, "annotations"))
		for key, value := range annotations {
			if text, ok := value.(string); ok {
				annotations[key] = redact(text)
			}
		}
		if annotations[lastApplied] != nil {
			annotations[lastApplied] = masked
		}
		metadata["annotations"], secret["metadata"] = annotations, metadata
	}
	return secret
}

func isSecret(r *review.Review) bool {
	return r.Kind.Kind == "Secret" && r.Kind.Group == "" || r.RouteKind(true).GroupKind().String() == "Secret"
}

// maskedInput is the review for the log.
func maskedInput(r *review.Review) (json.RawMessage, error) {
	input, _ := review.Decode(r.JSON()).(map[string]any)
	request := child(input, "request")
	for _, name := range []string{"object", "oldObject"} {
		if object := child(request, name); object != nil && isSecret(r) {
			request[name] = maskSecret(object)
		}
	}
	return json.Marshal(input)
}

// masked returns the decision or, for a Secret, a copy whose patch has no values.
func (d *Decision) masked() *Decision {
	if d.Kind != "Secret" || len(d.Patch) == 0 {
		return d
	}
	shown := *d
	shown.Patch = slices.Clone(d.Patch)
	for i, operation := range shown.Patch {
		if operation.Value != nil && !strings.HasPrefix(operation.Path, "/metadata/labels") {
			shown.Patch[i].Value = json.RawMessage(`"` + masked + `"`)
		}
	}
	return &shown
}

// redactor takes the values of the Secret under review, if it is one, out of a message that quotes them.
func redactor(reviews ...*review.Review) func(string) string {
	var values []string
	for _, r := range reviews {
		if isSecret(r) {
			values = slices.Concat(values, secretValues(r.Member("object")), secretValues(r.Member("oldObject")))
		}
	}
	return redactorOf(values)
}

func redactorOf(values []string) func(string) string {
	// The longest goes first, or a value that begins with another would be half shown.
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return func(message string) string {
		for _, value := range values {
			message = strings.ReplaceAll(message, value, masked)
		}
		return message
	}
}

func secretValues(secret map[string]any) []string {
	var values []string
	for _, field := range []string{"data", "stringData"} {
		for _, value := range child(secret, field) {
			text, _ := value.(string)
			decoded, _ := base64.StdEncoding.DecodeString(text)
			values = append(values, text, strings.TrimSpace(string(decoded)))
		}
	}
	applied, _ := child(child(secret, "metadata"), "annotations")[lastApplied].(string)
	var spellings []string
	for _, value := range append(values, applied) {
		if len(value) >= shortestRedacted {
			spellings = append(spellings, spell(value)...)
		}
	}
	return spellings
}

// spell gives a value as it is, and as it stands between the quotes of an error, of %q or of JSON.
func spell(value string) []string {
	quoted := strconv.Quote(value)
	encoded, _ := json.Marshal(value) // every string can be
	return slices.Compact([]string{value, quoted[1 : len(quoted)-1], string(encoded[1 : len(encoded)-1])})
}

// child is nil unless the member is an object.
func child(object map[string]any, name string) map[string]any {
	member, _ := object[name].(map[string]any)
	return member
}
