// Package policies is the model that every policy is compiled to, whatever language it was written in.
// It knows no engine. Start at [Policy]: a match, an action and a [Program], which judges a [Request]
// and returns findings. A [Dialect] turns source files into policies, and package load lists the dialects.
//
// It is not part of the Go API that Postern promises to keep, and neither are the packages below it.
package policies

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"postern.dev/postern/internal/admission/match"
)

// A Phase is one of the two webhooks.
type Phase string

// The phases.
const (
	Mutate   Phase = "mutate"
	Validate Phase = "validate"
)

// OnError is what becomes of a request when a policy itself fails.
type OnError string

// The choices of OnError. The zero value means Reject.
const (
	Reject      OnError = "reject"
	AuditError  OnError = "audit"
	IgnoreError OnError = "ignore"
)

// OrDefault resolves the zero value.
func (o OnError) OrDefault() OnError { return cmp.Or(o, Reject) }

// A Point is where policies are enforced, by Gatekeeper's names. A policy may act differently at each.
type Point string

// The enforcement points.
const (
	AtAdmission Point = "validation.gatekeeper.sh"
	AtScan      Point = "audit.gatekeeper.sh"
	AtCheck     Point = "gator.gatekeeper.sh"
)

// A Program is a policy's logic for one phase. It must be safe for concurrent use.
type Program interface {
	Run(context.Context, *Request) (Result, error)
}

// ProgramFunc makes a Program of a function.
type ProgramFunc func(context.Context, *Request) (Result, error)

// Run calls the function.
func (f ProgramFunc) Run(ctx context.Context, request *Request) (Result, error) {
	return f(ctx, request)
}

// A Result is what one run of a program found. It is dropped if the program also fails.
type Result struct {
	// Findings may be shared between requests, so they must not be edited.
	Findings []Finding
	// Object is the whole object as a mutator has edited it, or nil.
	Object map[string]any
	// Annotations are for the apiserver's audit log, where each key follows the policy's name and a slash.
	Annotations map[string]string
	// Excuses are the exceptions of the dialect's own that kept the program, or one of its rules, from judging.
	Excuses []Excuse
	// Expansion, if a validator sets it, is judged in turn.
	Expansion *Expansion
}

// An Excuse names an exception that applied, and says why.
type Excuse struct{ Exception, Reason string }

// A Series is mutators, next to each other in a set, that run round after round until a round leaves the object as it found it.
type Series struct {
	// MaxRounds is when they are taken to undo each other for ever, which is an error.
	MaxRounds int
}

// A Policy is a program, the requests that it judges, and what becomes of its findings.
type Policy struct {
	// Name is what findings, exceptions and metrics call the policy. A capability's bindings share one.
	Name        string `json:"name"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	Category    string `json:"category,omitempty"`
	Severity    string `json:"severity,omitempty"`
	// Constraint is the kind of a Gatekeeper constraint, mutator or ExpansionTemplate. It is only shown.
	Constraint string `json:"constraint,omitempty"`
	File       string `json:"file"`
	Line       int    `json:"line"`
	// Object is set if the policy was read from the cluster.
	Object *ObjectRef `json:"-"`

	// A policy has one program, or both.
	Mutator, Validator Program `json:"-"`
	// Places, if set, lists what tests should reach of the programs' source.
	Places func() []Place `json:"-"`
	// Series, if set, is shared with the mutators that this one repeats with. Finish, if set, runs once when they have settled.
	Series *Series `json:"-"`
	Finish Program `json:"-"`

	Rules match.Rules `json:"match,omitempty"`
	// Skip, if set, narrows the rules. It names the setting that leaves a request out, or returns "".
	Skip func(Phase, *Request) string `json:"-"`
	// Input is set for a policy that was written for conftest. A check gives it objects as their files have them.
	Input InputShape `json:"-"`
	// SeesExpansions is set if the policy also runs on the object of an [Expansion].
	SeesExpansions bool `json:"-"`

	// Action is the one at admission. It is empty for a policy that is enforced only elsewhere.
	Action Action `json:"action,omitempty"`
	// Actions, if set, replace Action at each enforcement point.
	Actions map[Point]Action `json:"-"`
	// OnlyWarns is set if the validator has no rule that could deny. It is only shown.
	OnlyWarns bool `json:"-"`
	// QuietAudit keeps audited findings out of the apiserver's audit log, as Gatekeeper's dryrun does.
	QuietAudit bool `json:"-"`

	OnError OnError `json:"onError"`
	// ErrorsAreViolations gives the policy's own failure the policy's action, whatever OnError says.
	ErrorsAreViolations bool `json:"-"`
	// Reinvoke runs a mutator that returned an object once more, after all the others, if it or a later one changed the object.
	Reinvoke bool `json:"-"`
	// Ratchet limits an UPDATE's denials to those that the old object did not earn already.
	Ratchet bool `json:"ratchet,omitempty"`

	// Inventory lists the kinds that the programs read from the cluster.
	Inventory []Need `json:"inventory,omitempty"`
	// ReadsNamespace is set if they read the object's Namespace.
	ReadsNamespace bool `json:"-"`
	// Authorizes is set if they ask the cluster what a user may do.
	Authorizes bool `json:"-"`
	// SideEffects is set if they write anything outside a dry run.
	SideEffects bool `json:"-"`
}

// An ObjectRef names an object of the cluster.
type ObjectRef struct{ APIVersion, Kind, Namespace, Name string }

// Mutates reports whether the policy has a mutator.
func (p *Policy) Mutates() bool { return p.Mutator != nil }

// Validates reports whether the policy has a validator.
func (p *Policy) Validates() bool { return p.Validator != nil }

// MarshalJSON says which programs the policy has.
func (p *Policy) MarshalJSON() ([]byte, error) {
	type fields Policy
	return json.Marshal(struct {
		*fields
		Mutates   bool `json:"mutates"`
		Validates bool `json:"validates"`
	}{(*fields)(p), p.Mutates(), p.Validates()})
}

// ActionAt gives the policy's action at an enforcement point, or "" if it is not enforced there.
func (p *Policy) ActionAt(point Point) Action {
	if p.Actions != nil {
		return p.Actions[point]
	}
	return p.Action
}

// Run runs the policy's program for a phase.
func (p *Policy) Run(ctx context.Context, phase Phase, request *Request) (Result, error) {
	if phase == Mutate {
		return p.Mutator.Run(ctx, request)
	}
	result, err := p.Validator.Run(ctx, request)
	ratchets := p.Ratchet && request.Operation == match.Update && request.OldObject != nil
	if err != nil || !ratchets || !slices.ContainsFunc(result.Findings, Finding.Denies) {
		return result, err
	}

	// If the old object cannot be judged, it excuses nothing.
	if old, err := p.Validator.Run(WithTrace(ctx, nil), request.unchanged()); err == nil {
		result.Findings = withoutOldDenials(result.Findings, old.Findings)
	}
	return result, nil
}

// withoutOldDenials compares messages and not fields, since a field's indexes shift when a list is edited.
func withoutOldDenials(findings, old []Finding) []Finding {
	excused := map[string]int{}
	for _, finding := range old {
		if finding.Denies() {
			excused[finding.Message]++
		}
	}
	return slices.DeleteFunc(slices.Clone(findings), func(finding Finding) bool {
		if !finding.Denies() {
			return false
		}
		excused[finding.Message]--
		return excused[finding.Message] >= 0
	})
}
