package admission

import (
	"context"
	"errors"
	"strings"

	"postern.dev/postern/policies"
)

// judgeExpansion takes a generated object through both phases. What the validators find goes into this pass's decision.
func (p *pass) judgeExpansion(ctx context.Context, expansion policies.Expansion) error {
	if trace := policies.TraceOf(ctx); trace != nil {
		ctx = policies.WithTrace(ctx, &policies.Trace{Coverage: trace.Coverage}) // what other policies do is not this one's explanation
	}
	object, err := p.mutateGenerated(ctx, expansion.Object)
	if err != nil {
		return err
	}
	request, err := p.request.ForGenerated(ctx, p.request.Operation, object)
	if err != nil {
		return err
	}
	defer request.Release()

	if p.expansion != nil {
		expansion.Field = p.expansion.Field + "." + expansion.Field
	}
	validation := p.below(policies.Validate, request)
	validation.decision, validation.expansion = p.decision, &expansion
	validation.runSteps(ctx)
	p.matched = append(p.matched, validation.matched...)
	p.expandedPod = p.expandedPod || validation.expandedPod || request.Kind.GroupKind().String() == "Pod"
	return nil
}

// mutateGenerated names no operation, since nobody knows whether a controller will create the object or update it.
func (p *pass) mutateGenerated(ctx context.Context, object map[string]any) (map[string]any, error) {
	request, err := p.request.ForGenerated(ctx, "", object)
	if err != nil {
		return nil, err
	}
	defer request.Release()

	mutation := p.below(policies.Mutate, request)
	mutation.runSteps(ctx)
	for _, finding := range mutation.decision.Findings {
		if finding.Denies() {
			return nil, errors.New("mutate the generated " + request.Kind.Kind + ": " + finding.Policy + ": " + finding.Message)
		}
	}
	return mutation.request.Member("object"), nil
}

// below starts a pass for a generated object.
func (p *pass) below(phase policies.Phase, request *policies.Request) *pass {
	return &pass{
		options: p.options, metrics: p.metrics, chain: p.chain, phase: phase, offline: p.offline, explainer: p.explainer,
		original: request, request: request, decision: new(Decision), atLimit: p.atLimit,
		only: func(policy *policies.Policy) bool { return policy.SeesExpansions },
	}
}

// asImplied words a finding on a generated object as one on the object that it came from.
func (p *pass) asImplied(finding policies.Finding) policies.Finding {
	finding.Message = p.expansion.Prefix + finding.Message
	if p.expansion.Action != "" {
		finding.Action = p.expansion.Action
	}
	// A report finds the template's line by the field. At admission it would only lengthen the message.
	if p.offline || finding.Field != "" {
		finding.Field = fieldUnder(p.expansion.Field, finding.Field)
	}
	return finding
}

// fieldUnder moves a field, which may be a JSON pointer or empty, under the path of a template.
func fieldUnder(path, field string) string {
	if strings.HasPrefix(field, "/") {
		return "/" + strings.ReplaceAll(path, ".", "/") + field
	}
	return strings.TrimSuffix(path+"."+field, ".")
}
