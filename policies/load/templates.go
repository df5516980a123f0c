package load

import (
	"encoding/json"
	"regexp"
	"slices"

	"postern.dev/postern/internal/document"
)

// templateFinder gives [policies.Content.HasTemplate] for some documents.
func templateFinder(docs []document.Document) func(string) bool {
	return func(pkg string) bool {
		// In JSON a line ends with a backslash and a letter.
		declaration := regexp.MustCompile(`package +` + regexp.QuoteMeta(pkg) + `[\\ ]`)
		return slices.ContainsFunc(docs, func(doc document.Document) bool {
			text, err := json.Marshal(doc.Object().Object["spec"])
			return err == nil && doc.Object().GetKind() == "ConstraintTemplate" && declaration.Match(text)
		})
	}
}
