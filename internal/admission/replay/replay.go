// Package replay judges the reviews of a decision log again, and finds the verdicts that other policies would flip.
// Start at [Report.Add]; log.go reads the log.
package replay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"time"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// A Flip is a review whose verdict would differ.
type Flip struct {
	File string    `json:"file"`
	Line int       `json:"line"`
	Time time.Time `json:"time"`

	Phase     policies.Phase `json:"phase"`
	Operation string         `json:"operation"`
	Kind      string         `json:"kind"`
	Namespace string         `json:"namespace,omitempty"`
	Name      string         `json:"name"`
	User      string         `json:"user,omitempty"`

	Before Outcome `json:"before"`
	After  Outcome `json:"after"`
	// Masked is set for a Secret. The log lacks its values, so a policy that reads them can flip for that reason alone.
	Masked bool `json:"masked,omitempty"`
}

// An Outcome is a verdict (denied, mutated, warned, audited or allowed) with its reasons.
type Outcome struct {
	Verdict  string                `json:"verdict"`
	Findings []policies.Finding    `json:"findings,omitempty"`
	Patch    []admission.Operation `json:"patch,omitempty"`
}

// A Report is the result of replaying some logs.
type Report struct {
	Flips    []Flip `json:"flips"`
	Replayed int    `json:"replayed"`
	// Allowed counts the replayed reviews that had been simply allowed, which a log keeps only when asked.
	Allowed int `json:"allowed"`
	// WithoutInput counts the decisions that cannot be replayed.
	WithoutInput int `json:"withoutInput"`
	// Damaged holds the positions of lines that were cut short.
	Damaged []string `json:"damaged,omitempty"`
}

// Add replays one log. The evaluator must be in shadow mode, which writes nothing and validates what its own mutators would leave.
func (r *Report) Add(ctx context.Context, evaluator *admission.Evaluator, name string, log io.Reader) error {
	if !evaluator.Shadow() {
		return errors.New("a replay needs an evaluator in shadow mode")
	}
	for logged, err := range entries(name, log) {
		switch {
		case err != nil:
			return err
		case logged.damaged:
			r.Damaged = append(r.Damaged, fmt.Sprintf("%s:%d", name, logged.line))
		case len(logged.Input) == 0:
			r.WithoutInput++
		default:
			if err := r.replay(ctx, evaluator, name, logged); err != nil {
				return fault.Invalid.Errorf("%s:%d: %w", name, logged.line, err)
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// Err says why the logs gave nothing to replay, which must not pass for a change that flips nothing.
func (r *Report) Err() error {
	switch {
	case r.Replayed > 0:
		return nil
	case r.WithoutInput > 0:
		return fault.Invalid.Errorf("none of the %d decisions has its input: run postern serve with --decision-log-inputs", r.WithoutInput)
	}
	return fault.Invalid.Errorf("there are no decisions to replay: a log has one on each line, as postern serve --decision-log writes them")
}

func (r *Report) replay(ctx context.Context, evaluator *admission.Evaluator, file string, logged entry) error {
	mutated, err := evaluator.Mutate(ctx, logged.Input)
	if err != nil {
		return err
	}
	validated, err := evaluator.Validate(ctx, logged.Input)
	if err != nil {
		return err
	}

	r.Replayed++
	if logged.Verdict() == "allowed" {
		r.Allowed++
	}
	secret := logged.Kind == "Secret"
	if secret {
		logged.Patch = withoutValues(logged.Patch)
		mutated.Patch = withoutValues(mutated.Patch)
	}
	if now := flipped(&logged.Decision, mutated, validated); now != nil {
		r.Flips = append(r.Flips, Flip{
			File: file, Line: logged.line, Time: logged.Time, Phase: logged.Phase, Operation: logged.Operation,
			Kind: logged.Kind, Namespace: logged.Namespace, Name: logged.Name, User: logged.User,
			Before: outcomeOf(&logged.Decision), After: outcomeOf(now), Masked: secret,
		})
	}
	return nil
}

// flipped gives the new decision that differs from a logged one, or nil. A request's mutation and validation are logged
// separately and cannot be paired, so each line is replayed through both phases, and a change in either can flip it.
func flipped(logged, mutated, validated *admission.Decision) *admission.Decision {
	if logged.Phase == policies.Mutate {
		switch {
		case logged.Verdict() == mutated.Verdict() && slices.EqualFunc(logged.Patch, mutated.Patch, sameOperation):
			return nil
		case len(logged.Patch) > 0 && mutated.Allowed && !validated.Allowed: // with no patch, the validation's own line shows this flip
			return validated
		}
		return mutated
	}
	// This input has passed the old mutators, so whatever the new ones do to it is new.
	switch {
	case logged.Allowed && !mutated.Allowed:
		return mutated
	case logged.Verdict() != validated.Verdict():
		return validated
	case validated.Allowed && len(mutated.Patch) > 0:
		return mutated
	}
	return nil
}

func withoutValues(patch []admission.Operation) []admission.Operation {
	patch = slices.Clone(patch)
	for i := range patch {
		patch[i].Value = nil
	}
	return patch
}

// sameOperation compares values once decoded, since a log collector may change their escapes, spacing and order.
func sameOperation(a, b admission.Operation) bool {
	return a.Op == b.Op && a.Path == b.Path && reflect.DeepEqual(decode(a.Value), decode(b.Value))
}

func decode(value json.RawMessage) (decoded any) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	_ = decoder.Decode(&decoded) // it fails only for an operation with no value
	return decoded
}

func outcomeOf(decision *admission.Decision) Outcome {
	return Outcome{Verdict: decision.Verdict(), Findings: decision.Findings, Patch: decision.Patch}
}
