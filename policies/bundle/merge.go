package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/util"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// Merge joins bundles. Their packages and data share one tree, as they would in OPA, so two values for one path are refused.
func Merge(bundles []*Bundle) (policies.Content, error) {
	merged := policies.Content{Data: map[string]any{}}
	type file struct{ path, text string }
	seen := map[file]bool{}
	for _, b := range bundles {
		if b.released {
			return merged, fmt.Errorf("%s: its content has been released", b.Source)
		}
		merged.Documents = append(merged.Documents, b.content.Documents...)
		merged.Others = append(merged.Others, b.content.Others...)
		for _, module := range b.content.Modules {
			// The built-in sets share files, which must be compiled only once.
			if key := (file{module.Path, module.Text}); !seen[key] {
				seen[key] = true
				merged.Modules = append(merged.Modules, module)
			}
		}
		var clash string
		if merged.Data, clash = mergeData(merged.Data, b.content.Data); clash != "" {
			return merged, fault.Invalid.Errorf("%s: data%s is already set by another source", b.Source, clash)
		}
	}
	return merged, nil
}

// mergeData edits neither tree. If they disagree it gives the path where they do.
func mergeData(a, b map[string]any) (merged map[string]any, clash string) {
	merged = maps.Clone(a)
	for _, key := range slices.Sorted(maps.Keys(b)) {
		existing, taken := merged[key]
		left, leftIsMap := existing.(map[string]any)
		right, rightIsMap := b[key].(map[string]any)
		switch {
		case leftIsMap && rightIsMap:
			if merged[key], clash = mergeData(left, right); clash != "" {
				return nil, "." + key + clash
			}
		case taken && util.Compare(existing, b[key]) != 0:
			return nil, "." + key
		default:
			merged[key] = b[key]
		}
	}
	return merged, ""
}

// Revision is a digest of the bundles' content.
func Revision(bundles []*Bundle) string {
	hash := sha256.New()
	for _, b := range bundles {
		hash.Write(b.digest[:])
	}
	return hex.EncodeToString(hash.Sum(nil)[:6])
}
