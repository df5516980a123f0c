package kyverno

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

// mutating is the logic of a MutatingPolicy.
type mutating struct {
	guard
	mutations []cel.Mutation
}

func (l *loader) addMutating(doc document.Document) error {
	spec, err := readSpec[mutatingSpec](l, doc)
	if err != nil {
		return err
	}
	if isSet(spec.TargetMatchConstraints) {
		l.refuse(doc, "it has targetMatchConstraints, and Postern mutates only the object of a request", "spec.targetMatchConstraints")
		return nil
	}
	if isOn(spec.Evaluation.MutateExisting.Enabled) {
		l.refuse(doc, "mutateExisting: Postern mutates an object only when it is written", "spec.evaluation.mutateExisting")
	}
	if isOff(spec.Evaluation.Admission.Enabled) {
		return nil
	}
	spec.Evaluation.Background.Enabled = nil // a scan mutates only a workload's Pod, as admission will

	policy, program := l.newPolicy(doc)
	policy.Mutator, policy.Action = program, policies.Deny
	policy.ErrorsAreViolations = spec.FailurePolicy != admissionv1.Ignore
	policy.Reinvoke = spec.ReinvocationPolicy == admissionv1.IfNeededReinvocationPolicy

	exceptions := l.exceptionsFor(doc, program)
	return l.addCommon(doc, &spec.commonSpec, program, func(engine *cel.Compiler, t template) logic {
		// Kyverno rewrites neither variables nor JSON patches for a workload.
		engine.Variables("spec.variables", spec.Variables)
		conditions := compiler{engine, t.rewriteCondition}.conditions("spec.matchConditions", spec.MatchConditions)
		return &mutating{guard{program, exceptions, conditions}, engine.Mutations("spec.mutations", t.rewriteMutations(spec.Mutations))}
	})
}

func (t template) rewriteMutations(list []admissionv1.Mutation) []admissionv1.Mutation {
	list = slices.Clone(list)
	for i, mutation := range list {
		if written := mutation.ApplyConfiguration; written != nil {
			list[i].ApplyConfiguration = &admissionv1.ApplyConfiguration{Expression: t.rewriteConfiguration(written.Expression)}
		}
	}
	return list
}

// judge shows each mutation the work of those before it, in its variables too.
func (m *mutating) judge(ctx context.Context, request *policies.Request) Outcome {
	if !request.CanPatch() {
		return Outcome{Status: Skip}
	}
	evaluation, outcome := m.enter(ctx, request)
	if evaluation == nil {
		return outcome
	}
	for _, mutation := range m.mutations {
		object, err := evaluation.Mutate(mutation)
		if err != nil {
			return errored(err)
		}
		request, err = request.WithObject(object)
		if err != nil {
			return errored(err)
		}
		evaluation = cel.NewEvaluation(ctx, request, m.program.bindings(ctx, request))
	}
	return Outcome{Status: Pass, Object: request.Member("object")}
}
