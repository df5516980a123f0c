package plan

import (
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
	for _, written := range objects {
		it := &item{Object: written, trusted: trusted, report: report}
		expanded, problem := variables.object(written.Content)
		if problem != nil {
			it.invalid(problem.Field(), "%v", problem.err)
			continue
		}

		it.Content = expanded
		if identify(it) {
			items = append(items, it)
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
	case it.name == "" && object.String(it.metadata(), "generateName") != "":
		it.invalid("", "the %s has no name; generateName will not do, since each push must find it again", kind)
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

// dropped reports whether an environment has no use for an item, and records that as a change.
func dropped(it *item) bool {
	switch {
	case it.is("", "Namespace"):
		it.changed("", "dropped: the environment has a namespace of its own")
	case phaseOf(it) == neverRuns:
		it.changed("", "dropped: it is a Helm %s hook", it.annotation(hookAnnotation))
	default:
		return false
	}
	return true
}

// distinct keeps one of each set of equal objects, and refuses unequal ones of the same name.
// Where the kinds of two groups would share an ID, it adds the group to each.
func distinct(items []*item) []*item {
	type key struct {
		schema.GroupKind
		name string
	}
	seen := map[key]*item{}
	uses := map[string]int{}
	items = slices.DeleteFunc(items, func(it *item) bool {
		delete(it.metadata(), "namespace") // All go to one namespace, so it tells none apart.
		first, repeated := seen[key{it.gvk.GroupKind(), it.name}]
		if !repeated {
			seen[key{it.gvk.GroupKind(), it.name}] = it
			uses[it.id]++
		} else if !reflect.DeepEqual(first.Content, it.Content) {
			it.invalid("", "also defined, differently, at %s", first.Origin)
		}
		return repeated
	})

	for _, it := range items {
		if uses[it.id] > 1 {
			it.id = it.gvk.GroupKind().String() + "/" + it.name
		}
	}
	return items
}
