package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
)

const maxProblems = 50

// A report gathers what planning changed, and the problems that stop it.
type report struct {
	changes  []Change
	warnings []Change
	problems []error
}

func (r *report) add(problem error) { r.problems = append(r.problems, problem) }

// err joins the problems. Its kind is Denied only if every problem's is.
func (r *report) err() error {
	kind := fault.Denied
	if i := slices.IndexFunc(r.problems, func(err error) bool { return fault.KindOf(err) != fault.Denied }); i >= 0 {
		kind = fault.KindOf(r.problems[i])
	}
	if more := len(r.problems) - maxProblems; more > 0 {
		r.problems = append(r.problems[:maxProblems], fmt.Errorf("and %d more", more))
	}
	return kind.Wrap(errors.Join(r.problems...))
}

// invalid reports a mistake in an item.
func (it *item) invalid(field, format string, args ...any) {
	it.fail(fault.Invalid, field, format, args...)
}

// refuse reports something in an item that the options forbid.
func (it *item) refuse(field, format string, args ...any) {
	it.fail(fault.Denied, field, format, args...)
}

func (it *item) fail(kind fault.Kind, field, format string, args ...any) {
	parts := []string{it.Origin.At(field).String(), it.id, field, fmt.Sprintf(format, args...)}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	it.report.add(kind.Wrap(errors.New(strings.Join(parts, ": "))))
}

func (it *item) changed(field, format string, args ...any) {
	it.report.changes = append(it.report.changes, Change{Object: it.id, Field: field, Message: fmt.Sprintf(format, args...)})
}

// lost reports a change that takes away something that the application may need.
func (it *item) lost(field, format string, args ...any) {
	it.changed(field, format, args...)
	it.report.warn(it.id, field, format, args...)
}

func (r *report) warn(subject, field, format string, args ...any) {
	r.warnings = append(r.warnings, Change{Object: subject, Field: field, Message: fmt.Sprintf(format, args...)})
}

// remove deletes a field of parent, which is at path, and reports it if it was set.
func (it *item) remove(parent fields, path, key, why string) {
	if value := parent[key]; value != nil && value != "" {
		it.changed(strings.TrimPrefix(path+keySegment(key), "."), "removed: %s", why)
	}
	delete(parent, key)
}

// replace sets a text field of parent, which is at path, and reports any difference.
func (it *item) replace(parent fields, path, key, value string) {
	switch old := object.String(parent, key); old {
	case value:
	case "":
		it.changed(path+"."+key, "set to %q", value)
	default:
		it.changed(path+"."+key, "%q becomes %q", old, value)
	}
	parent[key] = value
}

// moveTo sets an item's namespace, and reports it if the author gave another.
func (it *item) moveTo(namespace string) {
	it.metadata()["namespace"] = namespace
	if it.writtenFor != "" && it.writtenFor != namespace {
		it.changed("metadata.namespace", "%q becomes %q", it.writtenFor, namespace)
	}
}
