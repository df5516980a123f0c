package wire

import (
	"context"
	"net/url"
	"strings"

	"postern.dev/postern/infra"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// InstallSpec works out this module's install, on Lambda unless lambda is nil. It needs no cluster.
func (r *Runtime) InstallSpec(ctx context.Context, lambda *infra.LambdaTarget) (*infra.Spec, error) {
	capabilities, err := r.Operators.declared(ctx)
	if err != nil {
		return nil, err
	}
	evaluator, err := r.Admission.OfflineEvaluator(ctx)
	if err != nil {
		return nil, err
	}
	return infra.NewSpec(ctx, infra.Module{
		Config: r.Process.Config, Version: r.Process.Version, Bindings: evaluator.Bindings(ctx),
		IgnoredNamespaces: r.Operators.ignoredNamespaces(), Capabilities: capabilities,
		ScanBindings: evaluator.BindingsAt(ctx, policies.AtScan),
	}, lambda)
}

// LambdaTarget is the admission function at an address, with the configured webhook secret.
func (p *Process) LambdaTarget(ctx context.Context, address string) (infra.LambdaTarget, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil || strings.ContainsAny(address, "?#") {
		return infra.LambdaTarget{}, fault.Invalid.Errorf(
			"the admission function's address must look like https://host, as the stack's output AdmissionUrl does")
	}
	if p.Config.WebhookSecret.IsZero() {
		return infra.LambdaTarget{}, fault.Invalid.Errorf(
			"the webhooks need their secret: give --webhook-secret secretsManager:ARN, with the stack's output WebhookSecretArn")
	}
	secret, err := p.firstSecret(ctx, p.Config.WebhookSecret)
	return infra.LambdaTarget{URL: strings.TrimRight(address, "/"), Secret: url.PathEscape(secret)}, err
}
