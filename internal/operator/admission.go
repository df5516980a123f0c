package operator

import (
	"context"
	"errors"
	"fmt"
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
func (o *Operator) Steps() []admission.Step {
	var steps []admission.Step
	for _, r := range o.runtimes {
		for _, b := range r.spec.bindings {
			if !b.Action.Admits() {
				continue
			}
			env := r.envWith("binding", b.Source.Position, "action", b.Action)
			steps = append(steps, admission.Step{
				Binding: admission.Binding{
					Name: r.spec.name, Phase: admission.Phase(b.Action), Rules: match.Rules{b.Rule}, OnError: policies.OnError(r.spec.onError), SideEffects: true,
				},
				Run: func(ctx context.Context, request *admission.Request) (admission.Result, error) {
					return r.admit(ctx, b, request, env)
				},
			})
		}
	}
	return steps
}

// admit leaves it to the chain to log an error, since the chain masks Secret data in it.
func (r *capabilityRuntime) admit(ctx context.Context, b binding.Binding, request *admission.Request, env capability.Env) (result admission.Result, err error) {
	began := time.Now()
	defer func() {
		v := verdictOf(err)
		if len(result.Denials) > 0 {
			v = denied
		} else if result.Object != nil {
			v = mutated
		}
		r.metrics.observe(r.spec.name, b.Action, v, time.Since(began))
	}()
	env.Log = env.Log.With("uid", request.UID)
	outcome, err := r.ask(ctx, b, reviewOf(request), env)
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
	capability.SetAnnotation(&unstructured.Unstructured{Object: result.Object}, r.spec.owner, mutatedStatus)
	return result, nil
}

// ask stops waiting at the deadline even for a callback that does not, so that
// the error mode decides, and not the apiserver's timeout.
func (r *capabilityRuntime) ask(ctx context.Context, b binding.Binding, review binding.Review, env capability.Env) (binding.Outcome, error) {
	var outcome binding.Outcome
	done := make(chan error, 1)
	go func() {
		env, err := r.prepare(ctx, env, review.DryRun)
		if err == nil {
			err = r.invoke(ctx, env, func(ctx context.Context) (err error) {
				outcome, err = b.Admit(ctx, review)
				return err
			})
		}
		done <- err
	}()
	select {
	case err := <-done:
		return outcome, err
	case <-ctx.Done():
		return binding.Outcome{}, fmt.Errorf("the callback at %s did not finish: %w", b.Source.Position, ctx.Err())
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
