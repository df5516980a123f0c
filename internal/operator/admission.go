package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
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

// Policies gives the Mutate and Validate bindings as policies for the admission chain.
// Findings and exceptions know them by their capability's name. The finalizers are added last, to the object as it will be stored.
func (o *Operator) Policies() []*policies.Policy {
	var all []*policies.Policy
	for _, r := range o.runtimes {
		for _, b := range r.spec.bindings {
			if b.Action.Admits() {
				all = append(all, r.policyOf(b))
			}
		}
	}
	return append(all, o.finalizerPolicies()...)
}

func (r *capabilityRuntime) policyOf(b binding.Binding) *policies.Policy {
	policy := &policies.Policy{
		Name:        r.spec.name,
		Rules:       match.Rules{b.Rule},
		Action:      policies.Deny,
		OnError:     policies.OnError(r.spec.onError),
		SideEffects: true,
	}
	env := r.envWith("binding", b.Source.Position, "action", b.Action)
	program := policies.ProgramFunc(func(ctx context.Context, request *policies.Request) (policies.Result, error) {
		began := time.Now()
		result, err := r.admit(ctx, b, request, env)
		r.metrics.observe(r.spec.name, b.Action, admissionVerdict(result, err), time.Since(began))
		return result, err
	})
	if b.Action == binding.Mutate {
		policy.Mutator = program
	} else {
		policy.Validator = program
	}
	return policy
}

func admissionVerdict(result policies.Result, err error) callVerdict {
	switch {
	case slices.ContainsFunc(result.Findings, policies.Finding.Denies):
		return denied
	case result.Object != nil:
		return mutated
	}
	return verdictOf(err)
}

// admit leaves it to the chain to log an error, since the chain masks Secret data in it.
func (r *capabilityRuntime) admit(
	ctx context.Context, b binding.Binding, request *policies.Request, env capability.Env,
) (policies.Result, error) {
	env.Log = env.Log.With("uid", request.UID)
	if request.Others != nil {
		ctx = context.WithValue(ctx, binding.ReadersKey{}, r.readersInCheck(request))
	}
	result, err := r.ask(ctx, b, request.Detach(), env)

	// A denial stands even beside a failure, which the error mode might ignore.
	if denials := denialsIn(err); len(denials) > 0 {
		return policies.Result{Findings: slices.Concat(findingsOf(denials), result.Findings)}, nil
	}
	if err != nil {
		return policies.Result{}, err
	}
	if result.Object != nil {
		capability.SetAnnotation(&unstructured.Unstructured{Object: result.Object}, r.spec.owner, mutatedStatus)
	}
	return result, nil
}

// findingsOf gives all of the denials the first status code that one of them asks for.
func findingsOf(denials []*capability.Denial) []policies.Finding {
	var code int32
	for _, denial := range denials {
		if code == 0 && denial.Code >= http.StatusBadRequest && denial.Code < 600 {
			code = int32(denial.Code)
		}
	}
	findings := make([]policies.Finding, len(denials))
	for i, denial := range denials {
		findings[i] = policies.Finding{Message: denial.Message, Field: denial.Field, Action: policies.Deny, Code: code}
	}
	return findings
}

// ask stops waiting at the deadline even for a callback that does not, so that
// the error mode decides, and not the apiserver's timeout.
func (r *capabilityRuntime) ask(
	ctx context.Context, b binding.Binding, request *policies.Request, env capability.Env,
) (policies.Result, error) {
	var result policies.Result
	done := make(chan error, 1)
	go func() {
		env, err := r.prepare(ctx, env, request.DryRun)
		if err == nil {
			err = r.invoke(ctx, env, func(ctx context.Context) (err error) {
				result, err = b.Admit(ctx, request)
				return err
			})
		}
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return policies.Result{}, fmt.Errorf("the callback at %s did not finish: %w", b.Source.Position, ctx.Err())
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
	describe := func(request *policies.Request) capability.Review {
		return capability.Review{
			Operation: admissionv1.Operation(request.Operation), Kind: request.Kind, Subresource: request.Subresource,
			Namespace: request.Namespace, Name: request.Name, User: request.UserInfo(), DryRun: request.DryRun,
		}
	}
	if hooks.Before != nil {
		options.Before = func(ctx context.Context, request *policies.Request) error {
			return hooks.Before(ctx, describe(request))
		}
	}
	if hooks.After != nil {
		options.After = func(ctx context.Context, request *policies.Request, decision *admission.Decision) {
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
