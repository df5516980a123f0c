package gatekeeper

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/gatekeeper/internal/location"
	"postern.dev/postern/policies/internal/decode"
)

// A valueSet is a list whose order does not matter.
type valueSet []any

func (m *mutator) readModifySet(raw json.RawMessage, _ *config) error {
	var parameters struct {
		Operation string `json:"operation"`
		Values    struct {
			FromList []json.RawMessage `json:"fromList"`
		} `json:"values"`
		PathTests []pathTest `json:"pathTests"`
	}
	if err := decodeParameters(raw, &parameters); err != nil {
		return err
	}
	switch {
	case m.claim.Location.Last().Items:
		return errors.New("location: it must end at a list, and not at its items")
	case parameters.Values.FromList == nil:
		return errors.New("it has no parameters.values.fromList")
	}
	var values valueSet
	if err := decode.Loosely(parameters.Values.FromList, &values); err != nil {
		return err
	}

	change := map[string]location.Change{"merge": values.mergeInto, "prune": values.pruneFrom}[cmp.Or(parameters.Operation, "merge")]
	if change == nil {
		return fmt.Errorf("operation: %q is not merge or prune", parameters.Operation)
	}
	m.claim.End = location.Set
	m.change = func(*policies.Request) location.Change { return change }
	return m.readPathTests(parameters.PathTests)
}

var errNotList = errors.New("it is not a list")

func (s valueSet) has(value any) bool {
	return slices.ContainsFunc(s, func(member any) bool { return reflect.DeepEqual(member, value) })
}

func (s valueSet) mergeInto(old any, exists bool) (any, error) {
	list, isList := old.([]any)
	switch {
	case !exists:
		return []any(s), nil
	case !isList:
		return nil, errNotList
	}
	list = slices.Clip(list)
	for _, value := range s {
		if !valueSet(list).has(value) {
			list = append(list, value)
		}
	}
	return list, nil
}

func (s valueSet) pruneFrom(old any, exists bool) (any, error) {
	list, isList := old.([]any)
	switch {
	case !exists:
		return nil, nil
	case !isList:
		return nil, errNotList
	}
	return slices.DeleteFunc(slices.Clone(list), s.has), nil
}
