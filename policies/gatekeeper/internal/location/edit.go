package location

import (
	"fmt"
	"maps"
	"slices"
)

// Tests say whether what a step leads to must exist, or must not, by the step's index. Where one fails, nothing is written.
type Tests map[int]bool

func (t Tests) allow(step int, exists bool) bool {
	mustExist, tested := t[step]
	return !tested || mustExist == exists
}

// A Change gives the value that replaces one at a location, and must not edit the old one.
// If there was none, it may give nil to leave it so.
type Change func(old any, exists bool) (any, error)

// Edit changes each value at the location, and makes what is missing on the way there.
// It edits nothing in place: the result shares with the object all that it did not touch.
func (l Location) Edit(object map[string]any, tests Tests, change Change) (map[string]any, error) {
	edited, wrote, err := editor{l, tests, change}.field(object, 0)
	if !wrote || err != nil {
		return object, err
	}
	return edited.(map[string]any), nil
}

// An editor's methods take a step within a value. They give the edited value, unless they wrote nothing.
type editor struct {
	location Location
	tests    Tests
	change   Change
}

func (e editor) field(value any, step int) (edited any, wrote bool, err error) {
	fields, isMap := value.(map[string]any)
	if !isMap {
		return nil, false, fmt.Errorf("%s is not a map", e.location[:step])
	}
	name := e.location[step].Name
	old, exists := fields[name]
	member, wrote, err := e.enter(old, exists, step)
	if !wrote || err != nil {
		return nil, false, err
	}
	copied := make(map[string]any, len(fields)+1)
	maps.Copy(copied, fields)
	if exists || member != nil {
		copied[name] = member
	}
	return copied, true, nil
}

func (e editor) items(value any, step int) (edited any, wrote bool, err error) {
	items, isList := value.([]any)
	if !isList {
		return nil, false, fmt.Errorf("%s is not a list", e.location[:step])
	}
	items = slices.Clone(items)
	selector, found := e.location[step], false
	for i, old := range items {
		if !selector.selects(old) {
			continue
		}
		found = true
		item, wroteItem, err := e.enter(old, true, step)
		if err != nil {
			return nil, false, err
		}
		if wroteItem {
			items[i], wrote = item, true
		}
		if e.isLast(step) {
			break // of several items with one key, only the first is replaced
		}
	}
	if found || selector.Key == nil {
		return items, wrote, nil
	}
	item, wrote, err := e.enter(nil, false, step)
	return append(items, item), wrote, err
}

// enter edits what a step has led to.
func (e editor) enter(value any, exists bool, step int) (edited any, wrote bool, err error) {
	if !e.tests.allow(step, exists) {
		return nil, false, nil
	}
	if e.isLast(step) {
		if edited, err = e.change(value, exists); err != nil {
			return nil, false, fmt.Errorf("%s: %w", e.location, err)
		}
		return edited, true, nil
	}
	if !exists {
		value = e.empty(step)
	}
	if e.location[step+1].Items {
		return e.items(value, step+1)
	}
	return e.field(value, step+1)
}

// empty makes what a step should have led to.
func (e editor) empty(step int) any {
	switch taken := e.location[step]; {
	case taken.Items:
		return map[string]any{taken.Name: taken.Key}
	case e.location[step+1].Items:
		return []any{}
	}
	return map[string]any{}
}

func (e editor) isLast(step int) bool { return step == len(e.location)-1 }

func (s Step) selects(item any) bool {
	fields, _ := item.(map[string]any)
	return s.Key == nil || fields[s.Name] == s.Key
}
