package gatekeeper

import (
	"encoding/json"
	"errors"
	"fmt"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/gatekeeper/internal/location"
	"postern.dev/postern/policies/internal/decode"
)

// An assignment is where the value of an Assign or an AssignMetadata comes from. Exactly one field is set.
type assignment struct {
	Value        *json.RawMessage `json:"value"`
	FromMetadata *struct {
		Field string `json:"field"`
	} `json:"fromMetadata"`
	ExternalData *externalData `json:"externalData"`
}

func (m *mutator) readAssign(raw json.RawMessage, settings *config) error {
	var parameters struct {
		Assign    assignment `json:"assign"`
		PathTests []pathTest `json:"pathTests"`
	}
	if err := decodeParameters(raw, &parameters); err != nil {
		return err
	}
	literal, err := m.readAssignment(parameters.Assign, settings)
	if err != nil {
		return err
	}
	item, _ := literal.(map[string]any)
	switch last := m.claim.Location.Last(); {
	case m.claim.Location.EndsAtKey():
		return errEditsKey
	case last.Items && last.Key == nil:
		return errors.New("location: it cannot end at every item of a list")
	case last.Items && item[last.Name] != last.Key:
		return fmt.Errorf("assign: the location is an item of a list, so it takes a value whose %s is %v", last.Name, last.Key)
	}
	return m.readPathTests(parameters.PathTests)
}

var errEditsKey = errors.New("location: it cannot change the key that selects an item")

func (m *mutator) readAssignMetadata(raw json.RawMessage, settings *config) error {
	var parameters struct {
		Assign assignment `json:"assign"`
	}
	if err := decodeParameters(raw, &parameters); err != nil {
		return err
	}
	at := m.claim.Location
	under := func(field string) bool { return at.StartsWith(location.Location{{Name: "metadata"}, {Name: field}}) }
	if len(at) != 3 || at.Last().Items || !under("labels") && !under("annotations") {
		return errors.New(`location: it must be one label or annotation, such as metadata.labels."example.com/team"`)
	}
	m.tests = location.Tests{len(at) - 1: false} // it only adds

	literal, err := m.readAssignment(parameters.Assign, settings)
	_, isText := literal.(string)
	switch external := parameters.Assign.ExternalData; {
	case err != nil:
		return err
	case literal != nil && !isText:
		return errors.New("assign: the value must be a string")
	case external != nil && external.DataSource != fromUsername:
		return errors.New("assign: externalData: the dataSource of this kind must be Username")
	}
	return nil
}

// readAssignment gives the mutator its change. It returns the value, if that is written out.
func (m *mutator) readAssignment(a assignment, settings *config) (literal any, err error) {
	switch {
	case a.Value != nil && a.FromMetadata == nil && a.ExternalData == nil:
		err = decode.Loosely(a.Value, &literal)
		m.change = func(*policies.Request) location.Change { return setTo(literal) }
		return literal, err
	case a.Value == nil && a.FromMetadata != nil && a.ExternalData == nil:
		return nil, m.assignFromMetadata(a.FromMetadata.Field)
	case a.Value == nil && a.FromMetadata == nil && a.ExternalData != nil:
		return nil, m.assignFromProvider(*a.ExternalData, settings)
	}
	return nil, errors.New("assign: it needs exactly one of value, fromMetadata and externalData")
}

func (m *mutator) assignFromMetadata(field string) error {
	switch field {
	case "name":
		m.change = func(request *policies.Request) location.Change { return setTo(request.Object.Name) }
	case "namespace":
		m.change = func(request *policies.Request) location.Change { return setTo(namespaceOf(request)) }
	default:
		return fmt.Errorf("assign: fromMetadata: %q is not name or namespace", field)
	}
	return nil
}

func setTo(value any) location.Change {
	return func(any, bool) (any, error) { return value, nil }
}

// namespaceOf is empty for a Namespace, although the apiserver's request then carries its name.
func namespaceOf(request *policies.Request) string {
	if request.IsNamespace() {
		return ""
	}
	return request.Namespace
}
