package rego

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/runtime"
)

// A patch is a policy's edits, in the order in which they apply.
type patch []edit

type edit struct {
	op    string
	path  []segment
	value any
}

type segment struct {
	key string
	// index is set if the segment says that a missing parent is a list.
	index bool
}

const appendKey = "-"

func decodePatch(value ast.Value) (patch, error) {
	terms, ok := members(value)
	if !ok {
		return nil, fmt.Errorf("expected a set or an array of operations, not %s", ast.ValueName(value))
	}
	edits := make(patch, len(terms))
	for i, term := range terms {
		var err error
		if edits[i], err = decodeEdit(term.Value); err != nil {
			return nil, err
		}
	}
	if _, unordered := value.(ast.Set); unordered {
		slices.SortStableFunc(edits, compareEdits)
	}
	return edits, nil
}

// compareEdits orders a set: parents before what goes in them, and removals last and from
// the end, so that none shifts the index of another.
func compareEdits(a, b edit) int {
	byPath := slices.CompareFunc(a.path, b.path, func(a, b segment) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.key, b.key))
	})
	switch aRemoves, bRemoves := a.op == "remove", b.op == "remove"; {
	case aRemoves && bRemoves:
		return -byPath
	case aRemoves:
		return 1
	case bRemoves:
		return -1
	}
	return byPath
}

// rank puts indexes in numeric order, ahead of keys.
func (s segment) rank() uint64 {
	n, err := strconv.ParseUint(s.key, 10, 32)
	if err != nil {
		return 1 << 32
	}
	return n
}

func decodeEdit(value ast.Value) (e edit, err error) {
	object, ok := value.(ast.Object)
	if !ok {
		return e, fmt.Errorf("an operation is an object, not %s", ast.ValueName(value))
	}
	op, _ := member(object, "op").(ast.String)
	e.op = string(op)
	if !slices.Contains([]string{"add", "replace", "remove"}, e.op) {
		return e, fmt.Errorf("op %q is not add, replace or remove", e.op)
	}
	if e.path, err = decodePath(member(object, "path")); err != nil || e.op == "remove" {
		return e, err
	}
	if member(object, "value") == nil {
		return e, fmt.Errorf("%s %s has no value", e.op, e.pointer())
	}
	e.value, err = ast.JSON(member(object, "value"))
	return e, err
}

var (
	unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")
	escapePointer   = strings.NewReplacer("/", "~1", "~", "~0")
)

func decodePath(value ast.Value) (path []segment, err error) {
	switch value := value.(type) {
	case ast.String:
		pointer, ok := strings.CutPrefix(string(value), "/")
		if !ok {
			return nil, fmt.Errorf("path %s does not start with /", value)
		}
		for key := range strings.SplitSeq(pointer, "/") {
			path = append(path, segment{unescapePointer.Replace(key), key == appendKey || key == "0"})
		}
	case *ast.Array:
		for i := range value.Len() {
			switch key := value.Elem(i).Value.(type) {
			case ast.String:
				path = append(path, segment{string(key), key == appendKey})
			case ast.Number:
				path = append(path, segment{string(key), true})
			default:
				return nil, fmt.Errorf("a path holds strings and indexes, not %s", ast.ValueName(key))
			}
		}
	}
	if len(path) == 0 {
		return nil, errors.New("an operation needs a path: a list of segments, or a JSON Pointer")
	}
	return path, nil
}

func (e edit) pointer() string {
	var pointer strings.Builder
	for _, s := range e.path {
		pointer.WriteString("/" + escapePointer.Replace(s.key))
	}
	return pointer.String()
}

// apply edits the object in place, and leaves it half-edited if it fails. Missing and null
// parents are created, and removing what is not there does nothing.
func (p patch) apply(object map[string]any) error {
	for _, e := range p {
		if _, err := e.applyTo(object, e.path); err != nil {
			return fmt.Errorf("patch: %s %s: %w", e.op, e.pointer(), err)
		}
	}
	return nil
}

// applyTo returns what takes the parent's place.
func (e edit) applyTo(parent any, path []segment) (any, error) {
	if len(path) == 0 {
		return runtime.DeepCopyJSONValue(e.value), nil
	}
	switch parent := parent.(type) {
	case map[string]any:
		return parent, e.applyToMap(parent, path)
	case []any:
		return e.applyToList(parent, path)
	case nil:
		if e.op == "remove" {
			return nil, nil
		}
		if path[0].index {
			return e.applyToList(nil, path)
		}
		return e.applyTo(map[string]any{}, path)
	}
	return nil, fmt.Errorf("the parent of %q is neither an object nor a list", path[0].key)
}

func (e edit) applyToMap(parent map[string]any, path []segment) (err error) {
	key := path[0].key
	child, exists := parent[key]
	if e.op == "remove" && (len(path) == 1 || !exists) {
		delete(parent, key)
		return nil
	}
	parent[key], err = e.applyTo(child, path[1:])
	return err
}

func (e edit) applyToList(parent []any, path []segment) (_ []any, err error) {
	i := len(parent)
	if key := path[0].key; key != appendKey {
		if i, err = strconv.Atoi(key); err != nil || i < 0 {
			return nil, fmt.Errorf("%q is not an index", key)
		}
	}
	last := len(path) == 1
	switch {
	case e.op == "remove" && i >= len(parent):
		return parent, nil
	case e.op == "remove" && last:
		return slices.Delete(parent, i, i+1), nil
	case i > len(parent), i == len(parent) && e.op == "replace":
		return nil, fmt.Errorf("index %d is past the end of a list of %d", i, len(parent))
	case i == len(parent), last && e.op == "add":
		parent = slices.Insert(parent, i, nil)
	}
	parent[i], err = e.applyTo(parent[i], path[1:])
	return parent, err
}
