// Package policies loads and evaluates Rego: OPA bundles, Gatekeeper's templates and constraints,
// and the built-in sets. It and its sub-packages are the only importers of OPA.
//
// It is not part of the Go API that Postern promises to keep.
package policies

import (
	"context"
	"slices"

	"postern.dev/postern/internal/admission/match"
)

// An Action is what becomes of a violation.
type Action string

// The actions. Gatekeeper's dryrun is Audit.
const (
	Deny  Action = "deny"
	Warn  Action = "warn"
	Audit Action = "audit"
)

// OnError is what becomes of a request when a policy itself fails.
type OnError string

// The choices of OnError. The zero value means Reject.
const (
	Reject      OnError = "reject"
	AuditError  OnError = "audit"
	IgnoreError OnError = "ignore"
)

// A Point is where policies are enforced, by Gatekeeper's names. A constraint may act differently at each.
type Point string

// The enforcement points.
const (
	AtAdmission Point = "validation.gatekeeper.sh"
	AtScan      Point = "audit.gatekeeper.sh"
	AtCheck     Point = "gator.gatekeeper.sh"
)

// A Violation is one complaint about an object.
type Violation struct {
	Message string `json:"message"`
	// Field is a path as Kubernetes prints one, such as spec.containers[0].image.
	Field string `json:"field,omitempty"`
}

// A Result is what one evaluation found. It may be shared between requests, so it must not be edited.
type Result struct {
	Denials, Warnings []Violation
	Patch             Patch
}

// A Policy is a Rego package that defines deny, warn or patch, or a Gatekeeper constraint.
type Policy struct {
	Name        string `json:"name"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	Category    string `json:"category,omitempty"`
	Severity    string `json:"severity,omitempty"`
	// Constraint is the kind of a Gatekeeper constraint, and empty for a package.
	Constraint string `json:"constraint,omitempty"`
	File       string `json:"file"`
	Line       int    `json:"line"`

	Mutates   bool        `json:"mutates"`
	Validates bool        `json:"validates"`
	Rules     match.Rules `json:"match,omitempty"`
	// Action is the one at admission, or empty for a constraint that is enforced only elsewhere.
	Action  Action  `json:"action,omitempty"`
	OnError OnError `json:"onError"`
	// Ratchet limits an UPDATE's denials to those that the old object did not earn already.
	Ratchet bool `json:"ratchet,omitempty"`
	// MutatesPodUpdates is set when the match names UPDATE. Most of a Pod's spec is immutable, so a mutator must ask.
	MutatesPodUpdates bool `json:"-"`
	// Source is a constraint's match.source.
	Source string `json:"-"`
	// Inventory lists the cluster data that the policy reads.
	Inventory []Need `json:"inventory,omitempty"`

	scoped           map[Point]Action
	validate, mutate *program
}

// ActionAt gives the policy's action at an enforcement point, or "" if it is not enforced there.
func (p *Policy) ActionAt(point Point) Action {
	if p.scoped != nil {
		return p.scoped[point]
	}
	return p.Action
}

// Mutate evaluates patch.
func (p *Policy) Mutate(ctx context.Context, in *Input) (Result, error) {
	return p.mutate.run(ctx, in)
}

// Validate evaluates deny and warn, or a template's violation.
func (p *Policy) Validate(ctx context.Context, in *Input) (Result, error) {
	result, err := p.validate.run(ctx, in)
	if err != nil || !p.Ratchet || len(result.Denials) == 0 || in.review.Operation != match.Update || in.review.OldObject == nil {
		return result, err
	}
	// If the old object cannot be judged, it excuses nothing.
	if old, err := p.validate.run(ctx, in.unchanged()); err == nil {
		result.Denials = added(result.Denials, old.Denials)
	}
	return result, nil
}

// added compares messages and not fields, since a field's indexes shift when a list is edited.
func added(now, before []Violation) []Violation {
	excused := make(map[string]int, len(before))
	for _, violation := range before {
		excused[violation.Message]++
	}
	return slices.DeleteFunc(slices.Clone(now), func(violation Violation) bool {
		excused[violation.Message]--
		return excused[violation.Message] >= 0
	})
}

// ReadsNamespace reports whether a constraint's template can read input.review.namespaceObject.
func (p *Policy) ReadsNamespace() bool {
	return p.Constraint != "" && p.validate.reads.Reaches("namespaceObject")
}
