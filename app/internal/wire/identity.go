package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"slices"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/identity"
	"postern.dev/postern/internal/identity/credential"
	"postern.dev/postern/kubeclient"
)

// authorityOf gives the one authority that the API and the console share, which is nil if there are no issuers.
func authorityOf(p *Process, connections *Connections) builder[*identity.Authority] {
	return once(func(context.Context) (*identity.Authority, error) {
		if len(p.Config.Issuers) == 0 {
			return nil, nil
		}
		return identity.New(identity.Options{
			Config: identity.Config(p.Config.Access), Module: p.Config.Name, Secrets: p.Secrets,
			ClusterKeys: with(connections.Kube, clusterKeys), Log: p.Log, Now: p.Now,
		})
	})
}

func issuerChecks(p *Process, authority builder[*identity.Authority]) builder[[]doctor.Check] {
	return from(authority, func(built *identity.Authority) (checks []doctor.Check) {
		for _, name := range slices.Sorted(maps.Keys(p.Config.Issuers)) {
			probe := func(ctx context.Context) (string, error) { return built.Probe(ctx, name) }
			checks = append(checks, doctor.Check{Name: "issuer " + name, Run: probe})
		}
		return checks
	})
}

// gatewayAuthority gives nil if no route needs one. It reads the client secrets once, so that a missing one stops the start.
func (s *Service) gatewayAuthority(ctx context.Context) (*identity.Authority, error) {
	signsIn := s.process.serves("console")
	if !signsIn && !s.uses(functions.APIToken) {
		return nil, nil
	}
	authority, err := s.authority(ctx)
	if authority == nil || !signsIn {
		return authority, err
	}
	return authority, authority.CheckClientSecrets(ctx)
}

// auditLog is nil for a command, whose user knows what it did.
func (p *Process) auditLog() *slog.Logger {
	if p.Mode == Command {
		return nil
	}
	return p.Log
}

// clusterKeys needs no right of Postern's own: Kubernetes lets every service account read them.
func clusterKeys(ctx context.Context, client *kubeclient.Client) ([]byte, error) {
	response, err := client.Do(ctx, kubeclient.Request{
		Method: http.MethodGet, Path: "/openid/v1/jwks", Header: http.Header{"Accept": {"application/jwk-set+json"}},
	})
	if err != nil {
		return nil, err
	}
	keys, err := io.ReadAll(response.Body)
	return keys, errors.Join(err, response.Body.Close())
}

// gatewayToken gives the API token if one is configured, and else what the job, the pod or postern login has.
func (p *Process) gatewayToken(ctx context.Context) (gateway.TokenSource, error) {
	settings := p.Config
	if settings.APIToken.IsZero() {
		finder := &credential.Finder{
			Gateway: settings.Gateway, Audience: settings.GatewayAudience, Getenv: os.Getenv, PodTokenFile: credential.PodTokenFile, Now: p.Now,
		}
		return finder.Token, nil
	}
	if _, err := p.firstSecret(ctx, settings.APIToken); err != nil {
		return nil, fmt.Errorf("apiToken: %w", err)
	}
	return func(ctx context.Context) (string, error) { return p.firstSecret(ctx, settings.APIToken) }, nil
}
