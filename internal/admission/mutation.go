package admission

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"github.com/wI2L/jsondiff"

	"postern.dev/postern/policies"
)

// An Operation is one step of an RFC 6902 patch.
type Operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// acceptMutation passes a mutator's object down the chain. Until then its edits are on a copy, so a failure needs no undoing.
func (p *pass) acceptMutation(policy *policies.Policy, object map[string]any) error {
	if object == nil || !p.request.CanPatch() {
		return nil
	}
	mutated, err := p.request.WithObject(object)
	switch {
	case err != nil:
		return err
	case mutated.Object.Kind != p.request.Object.Kind:
		return errors.New("a mutator cannot change apiVersion or kind")
	case reflect.DeepEqual(mutated.Member("object"), p.request.Member("object")):
		return nil
	}
	p.request = mutated
	if !slices.Contains(p.decision.Mutators, policy.Name) {
		p.decision.Mutators = append(p.decision.Mutators, policy.Name)
	}
	return nil
}

// An invocation is a mutator, and the request that it was given.
type invocation struct {
	step    *step
	request *policies.Request
}

// reinvoke gives a second turn, and never a third, to each mutator that asks for one and has not seen the object as it is now.
func (p *pass) reinvoke(ctx context.Context) {
	for _, first := range p.reinvocable {
		if first.request == p.request || denied(p.decision.Findings) {
			continue
		}
		err := p.recoverPanic(first.step.policy.Name, func() error { return p.runPolicy(ctx, first.step) })
		if err != nil {
			p.fail(first.step.policy, err)
		}
	}
}

func diff(before, after map[string]any) ([]Operation, error) {
	patch, err := jsondiff.CompareWithoutMarshal(before, after)
	if err != nil {
		return nil, err
	}
	var operations []Operation
	for _, step := range patch {
		operation := Operation{Op: step.Type, Path: step.Path}
		if step.Type != jsondiff.OperationRemove {
			if operation.Value, err = json.Marshal(step.Value); err != nil {
				return nil, err
			}
		}
		operations = append(operations, operation)
	}
	return operations, nil
}
