package plan

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/fault"
)

// expandOptions replaces the options' templates by copies with their variables filled in.
func (p *planner) expandOptions() {
	p.Labels = p.expandLabels("labels", p.Labels)
	p.NamespaceLabels = p.expandLabels("namespaceLabels", p.NamespaceLabels)
	p.Annotations = p.expandTexts("annotations", p.Annotations)
	p.expandHost()
}

func (p *planner) expandTexts(option string, templates map[string]string) map[string]string {
	expanded := make(map[string]string, len(templates))
	for _, key := range slices.Sorted(maps.Keys(templates)) {
		value, err := p.expander.text(templates[key])
		if err != nil {
			p.problems = append(p.problems, fault.Invalid.Errorf("%s[%s]: %w", option, key, err))
			continue
		}
		expanded[key] = value
	}
	return expanded
}

func (p *planner) expandLabels(option string, templates map[string]string) map[string]string {
	labels := p.expandTexts(option, templates)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if len(content.IsLabelValue(labels[key])) > 0 {
			p.problems = append(p.problems, fault.Invalid.Errorf("%s[%s]: %q is not a valid value for a label", option, key, labels[key]))
		}
	}
	return labels
}

func (p *planner) read(objects []Object) {
	for i, object := range slices.Concat(p.Extra, objects) {
		if it := p.newItem(object, &p.expander); it != nil {
			it.trusted = i < len(p.Extra)
			p.items = append(p.items, it)
		}
	}
}

// newItem copies an object, filling in its variables. It reports a bad one and returns nil.
func (p *planner) newItem(object Object, variables *expander) *item {
	it := &item{Object: object}
	expanded, problem := variables.object(object.Content)
	if problem != nil {
		p.invalid(it, problem.Field(), "%v", problem.err)
		return nil
	}
	if it.Content = expanded; !p.identify(it) {
		return nil
	}
	return it
}

// identify reads an item's type and name, and checks the metadata that planning edits.
func (p *planner) identify(it *item) bool {
	before := len(p.problems)
	apiVersion, kind := textAt(it.Content, "apiVersion"), textAt(it.Content, "kind")
	version, err := schema.ParseGroupVersion(apiVersion)
	it.gvk, it.name, it.writtenFor = version.WithKind(kind), textAt(it.metadata(), "name"), textAt(it.metadata(), "namespace")
	switch {
	case apiVersion == "":
		p.invalid(it, "", "the object has no apiVersion")
	case kind == "":
		p.invalid(it, "", "the object has no kind")
	case err != nil || version.Version == "" || version.String() != apiVersion:
		p.invalid(it, "apiVersion", "%q is not a version or group/version", apiVersion)
	case it.name == "" && it.metadata()["name"] != nil && it.metadata()["name"] != "":
		p.invalid(it, "metadata.name", "must be a string; quote it")
	case it.name == "" && textAt(it.metadata(), "generateName") != "":
		p.invalid(it, "", "the %s has no name; generateName will not do, since each push must find it again", kind)
	case it.name == "":
		p.invalid(it, "", "the %s has no name", kind)
	case len(content.IsPathSegmentName(it.name)) > 0 || strings.ContainsFunc(it.name, func(r rune) bool { return r <= ' ' }):
		p.invalid(it, "metadata.name", "%q is not a valid name", it.name)
	default:
		it.id = kind + "/" + it.name
		p.checkTextMap(it, "labels")
		p.checkTextMap(it, "annotations")
	}
	return len(p.problems) == before
}

func (p *planner) checkTextMap(it *item, name string) {
	values := mapAt(it.metadata(), name)
	if values == nil && it.metadata()[name] != nil {
		p.invalid(it, "metadata."+name, "must be a map")
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch values[key].(type) {
		case string:
		case nil:
			values[key] = "" // As the apiserver reads it.
		default:
			p.invalid(it, "metadata."+name+keySegment(key), "must be a string; quote it")
		}
	}
}

// selectObjects settles which objects the environment has.
func (p *planner) selectObjects() {
	for _, it := range p.items {
		p.sourceNamespaces[it.writtenFor] = true
	}
	p.items = p.distinct(slices.DeleteFunc(p.items, p.dropped))
	qualifyClashes(p.items)
	p.noteDefinitions(p.items)
	for _, it := range p.items {
		p.admit(it)
	}
	if len(p.problems) == 0 && !slices.ContainsFunc(p.items, func(it *item) bool { return !it.trusted }) {
		p.problems = append(p.problems, fault.Invalid.Errorf("there are no objects to plan, apart from Namespaces and dropped hooks"))
	}
}

func (p *planner) dropped(it *item) bool {
	switch {
	case it.is("", "Namespace"):
		p.sourceNamespaces[it.name] = true
		p.changed(it, "", "dropped: the environment has a namespace of its own")
	case phaseOf(it) == neverRuns:
		p.changed(it, "", "dropped: it is a Helm %s hook", it.annotation(hookAnnotation))
	default:
		return false
	}
	return true
}

// distinct keeps one of each set of equal objects, and refuses unequal ones of the same name.
func (p *planner) distinct(items []*item) []*item {
	type key struct {
		schema.GroupKind
		name string
	}
	seen := make(map[key]*item, len(items))
	return slices.DeleteFunc(items, func(it *item) bool {
		delete(it.metadata(), "namespace") // All go to one, so it tells none apart.
		first, repeated := seen[key{it.gvk.GroupKind(), it.name}]
		if !repeated {
			seen[key{it.gvk.GroupKind(), it.name}] = it
		} else if !reflect.DeepEqual(first.Content, it.Content) {
			p.invalid(it, "", "also defined, differently, at %s", first.Origin)
		}
		return repeated
	})
}

// qualifyClashes adds the group to the IDs that two groups' kinds would share.
func qualifyClashes(items []*item) {
	uses := make(map[string]int, len(items))
	for _, it := range items {
		uses[it.id]++
	}
	for _, it := range items {
		if uses[it.id] > 1 {
			it.id = it.gvk.GroupKind().String() + "/" + it.name
		}
	}
}
