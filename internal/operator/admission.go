package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/policies"
)

// mutatedStatus is the value of the annotation that a capability leaves on an object that it changed.
const mutatedStatus = "succeeded"

// Steps gives the Mutate and Validate bindings as links of the admission chain.
// Findings and exceptions know them by their capability's name.
func (h *Operator) Steps() []admission.Step {
	var steps []admission.Step
	for _, g := range h.runtimes {
		for _, b := range g.bindings {
			if !b.Action.Admits() {
				continue
			}
			log := g.log.With("binding", b.Position, "action", b.Action)
			steps = append(steps, admission.Step{
				Binding: admission.Binding{
					Name: g.Name, Phase: admission.Phase(b.Action), Rules: match.Rules{b.Rule}, OnError: policies.OnError(g.onError), SideEffects: true,
				},
				Run: func(ctx context.Context, request *admission.Request) (admission.Result, error) {
					return g.admit(ctx, b, request, log)
				},
			})
		}
	}
	return steps
}

// admit leaves it to the chain to log an error, since the chain masks Secret data in it.
func (g *capabilityRuntime) admit(ctx context.Context, b bound, request *admission.Request, log *slog.Logger) (result admission.Result, err error) {
	began := time.Now()
	defer func() {
		v := verdictOf(err)
		if len(result.Denials) > 0 {
			v = denied
		} else if result.Object != nil {
			v = mutated
		}
		g.host.metrics.observe(g.Name, b.Action, v, time.Since(began))
	}()
	outcome, err := g.ask(ctx, b, reviewOf(request), log.With("uid", request.UID))
	for _, warning := range outcome.Warnings {
		result.Warnings = append(result.Warnings, policies.Violation{Message: warning})
	}
	// A denial stands even beside a failure, which the error mode might ignore.
	for _, denial := range denialsIn(err) {
		result.Denials = append(result.Denials, policies.Violation{Message: denial.Message, Field: denial.Field})
		if result.Code == 0 && denial.Code >= http.StatusBadRequest && denial.Code < 600 {
			result.Code = int32(denial.Code)
		}
	}
	switch {
	case len(result.Denials) > 0:
		return result, nil
	case err != nil || outcome.Object == nil:
		return result, err
	}
	result.Object = outcome.Object
	capability.SetAnnotation(&unstructured.Unstructured{Object: result.Object}, g.owner, mutatedStatus)
	return result, nil
}

// ask stops waiting at the deadline even for a callback that does not, so that
// the error mode decides, and not the apiserver's timeout.
func (g *capabilityRuntime) ask(ctx context.Context, b bound, review binding.Review, log *slog.Logger) (binding.Outcome, error) {
	var outcome binding.Outcome
	done := make(chan error, 1)
	go func() {
		done <- guard(g.host.readers.Attach(ctx), log, func(ctx context.Context) error {
			env, err := g.prepare(ctx, log, review.DryRun)
			if err == nil {
				outcome, err = b.Admit(ctx, env, review)
			}
			return err
		})
	}()
	select {
	case err := <-done:
		return outcome, err
	case <-ctx.Done():
		return binding.Outcome{}, fmt.Errorf("the callback at %s did not finish: %w", b.Position, ctx.Err())
	}
}

func reviewOf(request *admission.Request) binding.Review {
	return binding.Review{
		Operation: request.Operation, Kind: request.Kind, Subresource: request.Subresource,
		Namespace: request.Namespace, Name: request.Name, User: request.UserInfo(), DryRun: request.DryRun,
		Object: request.Object(), OldObject: request.OldObject(),
	}
}

// denialsIn finds every denial in a tree of errors, where errors.As stops at the first.
func denialsIn(err error) (denials []*capability.Denial) {
	switch err := err.(type) { //nolint:errorlint // this is the walk
	case nil:
	case *capability.Denial:
		if err != nil {
			denials = append(denials, err)
		}
	case interface{ Unwrap() []error }:
		for _, joined := range err.Unwrap() {
			denials = append(denials, denialsIn(joined)...)
		}
	default:
		return denialsIn(errors.Unwrap(err))
	}
	return denials
}

// AddHooks has an evaluator call a module's hooks.
func AddHooks(options *admission.Options, hooks capability.Hooks) {
	describe := func(request *admission.Request) capability.Review {
		return capability.Review{
			Operation: admissionv1.Operation(request.Operation), Kind: request.Kind, Subresource: request.Subresource,
			Namespace: request.Namespace, Name: request.Name, User: request.UserInfo(), DryRun: request.DryRun,
		}
	}
	if hooks.Before != nil {
		options.Before = func(ctx context.Context, request *admission.Request) error {
			return hooks.Before(ctx, describe(request))
		}
	}
	if hooks.After != nil {
		options.After = func(ctx context.Context, request *admission.Request, decision *admission.Decision) {
			verdict := capability.Verdict{Allowed: decision.Allowed, Mutated: len(decision.Patch) > 0}
			for _, finding := range decision.Findings {
				if finding.Denies() {
					verdict.Denials = append(verdict.Denials, finding.String())
				} else if finding.Action == policies.Warn {
					verdict.Warnings = append(verdict.Warnings, finding.String())
				}
			}
			hooks.After(ctx, describe(request), verdict)
		}
	}
}
