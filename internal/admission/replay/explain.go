package replay

import (
	"context"
	"fmt"
	"io"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault"
)

// An Explained decision is a line of a log, with what each of the given policies makes of its review.
type Explained struct {
	File string `json:"file"`
	Line int    `json:"line"`
	// Logged has no input.
	Logged *admission.Decision `json:"logged"`
	// Again is the decision that the explanations lead to. With other policies or cluster data it may differ.
	Again        *admission.Decision     `json:"again"`
	Explanations []admission.Explanation `json:"explanations"`
}

// Explain judges each decision with a uid again, in its own phase and at its own time.
func Explain(
	ctx context.Context, evaluator *admission.Evaluator, name string, log io.Reader, uid string, options admission.ExplainOptions,
) ([]Explained, error) {
	var found []Explained
	for logged, err := range entries(name, log) {
		switch {
		case err != nil:
			return nil, err
		case logged.damaged || logged.UID != uid:
			continue
		case len(logged.Input) == 0:
			return nil, fault.Invalid.Errorf("%s:%d: the decision has no input: run postern serve with --decision-log-inputs", name, logged.line)
		}
		again, explanations, err := evaluator.Explain(ctx, logged.Phase, logged.Input, logged.Time, options)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, logged.line, err)
		}
		logged.Input = nil
		found = append(found, Explained{File: name, Line: logged.line, Logged: &logged.Decision, Again: again, Explanations: explanations})
	}
	return found, nil
}
