package admission

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"github.com/wI2L/jsondiff"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
)

// An Operation is one step of an RFC 6902 patch.
type Operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// canPatch is false for a DELETE, where a patch is an error whatever the failure policy.
func (p *pass) canPatch() bool {
	return p.request.Operation != match.Delete && p.request.Match().Object != nil
}

// adopt passes a mutator's object down the chain. Until then its edits are on a copy, so a failure needs no undoing.
func (p *pass) adopt(l *link, object map[string]any) error {
	if object == nil || !p.canPatch() {
		return nil
	}
	before := p.request.review
	after, err := before.WithObject(object)
	switch {
	case err != nil:
		return err
	case after.Object.Kind != before.Object.Kind:
		return errors.New("a mutator cannot change apiVersion or kind")
	case reflect.DeepEqual(after.Member("object"), before.Member("object")):
		return nil
	}
	p.advance(after)
	if !slices.Contains(p.decision.Mutators, l.Name) {
		p.decision.Mutators = append(p.decision.Mutators, l.Name)
	}
	return nil
}

// conclude gives the verdict, and makes the one diff.
func (p *pass) conclude() {
	d := p.decision
	if p.request.review != p.original && !slices.ContainsFunc(d.Findings, Finding.Denies) {
		var err error
		if d.Patch, err = diff(p.original.Member("object"), p.request.Object()); err != nil {
			p.fail(&link{Binding: Binding{Name: "patch", OnError: policies.Reject}}, err)
		}
	}
	d.Allowed = !slices.ContainsFunc(d.Findings, Finding.Denies)
	if len(d.Findings) > 0 {
		redact := redactor(p.original, p.request.review)
		for i, finding := range d.Findings {
			d.Findings[i].Violation = policies.Violation{Message: redact(finding.Message), Field: redact(finding.Field)}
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
