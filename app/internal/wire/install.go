package wire

import (
	"context"
	"net/url"
	"strings"

	"postern.dev/postern/infra"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/eks"
	"postern.dev/postern/kubeclient"
)

// Design works out this module's install, for Lambda if that is not nil. It needs no cluster.
func (r *Runtime) Design(ctx context.Context, lambda *infra.LambdaTarget) (*infra.Spec, error) {
	capabilities, err := r.Capabilities(ctx)
	if err != nil {
		return nil, err
	}
	evaluator, err := r.OfflineEvaluator(ctx)
	if err != nil {
		return nil, err
	}
	return infra.NewSpec(ctx, infra.Module{
		Config: r.Config, Version: r.Version, Bindings: evaluator.Bindings(ctx), IgnoredNamespaces: r.IgnoredNamespaces(), Capabilities: capabilities,
	}, lambda)
}

// LambdaTarget is the admission function at an address, with the configured webhook secret.
func (r *Runtime) LambdaTarget(ctx context.Context, address string) (infra.LambdaTarget, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil || strings.ContainsAny(address, "?#") {
		return infra.LambdaTarget{}, fault.Invalid.Errorf("the admission function's address must look like https://host, as the stack's output AdmissionUrl does")
	}
	if r.Config.WebhookSecret.IsZero() {
		return infra.LambdaTarget{}, fault.Invalid.Errorf("the webhooks need their secret: give --webhook-secret secretsManager:ARN, with the stack's output WebhookSecretArn")
	}
	secrets, err := r.Secrets.Values(ctx, r.Config.WebhookSecret)
	if err != nil {
		return infra.LambdaTarget{}, err
	}
	return infra.LambdaTarget{URL: strings.TrimRight(address, "/"), Secret: url.PathEscape(secrets[0])}, nil
}

func (r *Runtime) defaultConnection(context.Context) (kubeclient.Config, error) {
	cluster := r.Config.EKS
	if cluster.Cluster == "" || r.Config.Kubeconfig != "" {
		return kubeclient.Load(r.Config.Kubeconfig, r.Config.Context)
	}
	authority, err := cluster.Authority()
	return kubeclient.Config{Server: cluster.Endpoint, CAData: authority, TokenSource: eks.Tokens(cluster.Cluster, cluster.Region)}, err
}
