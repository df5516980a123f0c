package policies

import (
	"encoding/json"
	"fmt"

	"postern.dev/postern/internal/config/schema"
	"postern.dev/postern/internal/document"
)

// UnknownFields names each field of a document that is neither one of every object, nor one of Spec under spec.
// Spec is a struct with JSON tags. A value of the wrong type is left for whoever decodes it to refuse.
func UnknownFields[Spec any](doc document.Document) Notices {
	var known struct {
		APIVersion json.RawMessage `json:"apiVersion"`
		Kind       json.RawMessage `json:"kind"`
		Metadata   json.RawMessage `json:"metadata"`
		Status     json.RawMessage `json:"status"`
		Spec       Spec            `json:"spec"`
	}
	data, err := json.Marshal(doc.Value)
	if err != nil {
		return nil
	}
	unknown, _ := schema.Decode(data, &known)

	var notices Notices
	for _, field := range unknown {
		message := fmt.Sprintf("%s %s: unknown field %s%s", doc.Object().GetKind(), doc.Object().GetName(), field.Path, field.Suggestion)
		notices = append(notices, Notice{File: doc.File, Line: doc.LineOfField(field.Path), Message: message, Unenforced: true})
	}
	return notices
}
