package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/object"
)

// readItems copies objects, filling in their variables. It reports the bad ones and leaves them out.
func readItems(objects []Object, trusted bool, variables *expander, report *report) []*item {
	var items []*item
	generated := map[string]int{}
	for _, written := range objects {
		it := &item{Object: written, trusted: trusted, report: report}
		expanded, problem := variables.object(written.Content)
		if problem != nil {
			it.invalid(problem.Field(), "%v", problem.err)
			continue
		}

		it.Content = expanded
		generateName(it, generated)
		if identify(it) {
			items = append(items, it)
		}
		if it.Warning != "" {
			report.warn(it.id, "", "%s", it.Warning)
		}
	}
	return items
}

// identify reads an item's type and name, and checks the metadata that planning edits.
func identify(it *item) bool {
	before := len(it.report.problems)
	apiVersion, kind := object.String(it.Content, "apiVersion"), object.String(it.Content, "kind")
	version, err := schema.ParseGroupVersion(apiVersion)
	it.gvk = version.WithKind(kind)
	it.name = object.String(it.metadata(), "name")
	it.writtenFor = object.String(it.metadata(), "namespace")

	switch {
	case apiVersion == "":
		it.invalid("", "the object has no apiVersion")
	case kind == "":
		it.invalid("", "the object has no kind")
	case err != nil || version.Version == "" || version.String() != apiVersion:
		it.invalid("apiVersion", "%q is not a version or group/version", apiVersion)
	case it.name == "" && it.metadata()["name"] != nil && it.metadata()["name"] != "":
		it.invalid("metadata.name", "must be a string; quote it")
	case it.name == "":
		it.invalid("", "the %s has no name", kind)
	case len(content.IsPathSegmentName(it.name)) > 0 || strings.ContainsFunc(it.name, func(r rune) bool { return r <= ' ' }):
		it.invalid("metadata.name", "%q is not a valid name", it.name)
	default:
		it.id = kind + "/" + it.name
		checkTextMap(it, "labels")
		checkTextMap(it, "annotations")
	}
	return len(it.report.problems) == before
}

func checkTextMap(it *item, name string) {
	values := object.Map(it.metadata(), name)
	if values == nil && it.metadata()[name] != nil {
		it.invalid("metadata."+name, "must be a map")
	}
	for _, key := range sortedKeys(values) {
		switch values[key].(type) {
		case string:
		case nil:
			values[key] = "" // As the apiserver reads it.
		default:
			it.invalid("metadata."+name+keySegment(key), "must be a string; quote it")
		}
	}
}

// isNamespace reports whether an item is one, and records that it is dropped.
func isNamespace(it *item) bool {
	if it.is("", "Namespace") {
		it.changed("", "dropped: the environment has a namespace of its own")
	}
	return it.is("", "Namespace")
}

// generateName names an object that has only a generateName. Each push must find it again, so the name is not random.
func generateName(it *item, uses map[string]int) {
	prefix := object.String(it.metadata(), "generateName")
	if name := it.metadata()["name"]; prefix == "" || name != nil && name != "" {
		return
	}
	const longestPrefix = 58 // as in the apiserver
	kind := object.String(it.Content, "kind")
	uses[kind+"/"+prefix]++
	sum := sha256.Sum256(fmt.Append(nil, prefix, uses[kind+"/"+prefix]))
	name := prefix[:min(len(prefix), longestPrefix)] + hex.EncodeToString(sum[:])[:5]

	it.metadata()["name"], it.id = name, kind+"/"+name
	it.changed("metadata.name", "made from generateName")
}

// distinct keeps one of each set of equal objects, and refuses unequal ones of the same name, unless they take turns as hooks.
// Where two items would share an ID, it adds the group or the hook's event.
func distinct(items []*item) []*item {
	type key struct {
		schema.GroupKind
		name string
	}
	seen := map[key][]*item{}
	groups := map[string]int{}
	items = slices.DeleteFunc(items, func(it *item) bool {
		delete(it.metadata(), "namespace") // All go to one namespace, so it tells none apart.
		namesakes := seen[key{it.gvk.GroupKind(), it.name}]
		for _, other := range namesakes {
			if it.takesTurnsWith(other) {
				continue
			}
			if !reflect.DeepEqual(other.Content, it.Content) {
				it.invalid("", "also defined, differently, at %s", other.Origin)
			}
			return true
		}
		if len(namesakes) == 0 {
			groups[it.id]++
		}
		seen[key{it.gvk.GroupKind(), it.name}] = append(namesakes, it)
		return false
	})

	for _, it := range items {
		if groups[it.id] > 1 {
			it.id = it.gvk.GroupKind().String() + "/" + it.name
		}
		namesakes := seen[key{it.gvk.GroupKind(), it.name}]
		if len(namesakes) > 1 && it.timing.hook != nil {
			it.id += "@" + it.timing.hook.Event
		}
		for _, other := range namesakes {
			if other.timing.phase > it.timing.phase {
				it.handOver(other)
			}
		}
	}
	return items
}
