package kyvernotest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"postern.dev/postern/internal/kube/object"
)

// These are all the fields that Kyverno's CLI takes, in any case of letters. Some change nothing in Postern.
var (
	suiteFields = []string{
		"apiVersion", "kind", "metadata", "name", "policies", "exceptions", "resources", "paramResources", "clusterResources",
		"variables", "values", "userinfo", "context", "results", "jsonPayload", "targetResources", "checks",
	}
	resultFields = []string{
		"policy", "rule", "kind", "resources", "resourceSpecs", "result", "patchedResources", "generatedResource", "cloneSourceResource",
		"isValidatingAdmissionPolicy", "isMutatingAdmissionPolicy", "isValidatingPolicy", "isMutatingPolicy",
		"isDeletingPolicy", "isImageValidatingPolicy", "isGeneratingPolicy",
	}
)

// checkFields refuses what Kyverno's CLI does. If patchedResource, for one, were passed over, its test would compare nothing.
func (s *Suite) checkFields() error {
	fields := s.source.Object().Object
	if name := firstUnknown(fields, suiteFields); name != "" {
		return fmt.Errorf("line %d: unknown field %s", s.source.LineOf(name), name)
	}
	for i, result := range object.Maps(fields, "results") {
		if name := firstUnknown(result, resultFields); name != "" {
			field := fmt.Sprintf("results[%d].%s", i, name)
			return fmt.Errorf("line %d: unknown field %s%s", s.source.LineOfField(field), field, pluralHint(name))
		}
	}
	return nil
}

func firstUnknown(fields map[string]any, known []string) string {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.ContainsFunc(known, func(own string) bool { return strings.EqualFold(own, name) }) {
			return name
		}
	}
	return ""
}

// pluralHint helps with the tests of earlier releases, which had resource and patchedResource.
func pluralHint(name string) string {
	if slices.Contains(resultFields, name+"s") {
		return ": it is now " + name + "s"
	}
	return ""
}
