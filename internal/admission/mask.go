package admission

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
)

func isSecret(r *policies.Request) bool {
	secret := schema.GroupKind{Kind: "Secret"}
	return r.Kind.GroupKind() == secret || r.RouteKind(true).GroupKind() == secret
}

// maskedInput is the review for the log.
func maskedInput(r *policies.Request) (json.RawMessage, error) {
	review, err := r.JSON()
	if err != nil {
		return nil, err
	}
	input, _ := policies.DecodeJSON(review).(map[string]any)
	request, _ := input["request"].(map[string]any)
	for _, name := range []string{"object", "oldObject"} {
		if secret, ok := request[name].(map[string]any); ok && isSecret(r) {
			request[name] = kubeobject.MaskSecret(secret)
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
			shown.Patch[i].Value = json.RawMessage(`"` + kubeobject.Masked + `"`)
		}
	}
	return &shown
}

// redactor takes the values of the Secret under review, if it is one, out of a message that quotes them.
func redactor(requests ...*policies.Request) func(string) string {
	var secrets []map[string]any
	for _, r := range requests {
		if isSecret(r) {
			secrets = append(secrets, r.Member("object"), r.Member("oldObject"))
		}
	}
	if len(secrets) == 0 {
		return func(text string) string { return text }
	}
	return kubeobject.Redactor(secrets...)
}
