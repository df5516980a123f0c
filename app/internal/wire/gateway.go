package wire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/tick"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
)

// Caller reaches the named functions: in the configured gateway if there is one, or else in this process.
func (r *Runtime) Caller(ctx context.Context, names ...string) (functions.Caller, error) {
	settings := r.Process.Config
	if settings.Gateway == "" {
		service, err := r.Service(ctx, names...)
		if err != nil {
			return nil, err
		}
		return service.functions, nil
	}

	client, err := gateway.NewClient(settings.Gateway, "", settings.GatewayCA)
	if err != nil {
		return nil, err
	}
	client.Token, err = r.Process.gatewayToken(ctx)
	return client, err
}

// newGateway puts the service behind HTTP. It reads the secrets once, so that a missing one stops the start.
func (s *Service) newGateway(ctx context.Context) (*gateway.Gateway, error) {
	settings := s.process.Config
	apiToken, tokenErr := s.secretsFor(ctx, functions.APIToken, "apiToken", settings.APIToken)
	webhookSecret, secretErr := s.secretsFor(ctx, functions.Webhook, "webhookSecret", settings.WebhookSecret)
	authority, issuerErr := s.gatewayAuthority(ctx)
	if err := errors.Join(tokenErr, secretErr, issuerErr); err != nil {
		return nil, err
	}

	var health []gateway.Check
	for _, worker := range s.workers {
		health = append(health, worker.health...)
	}
	return gateway.New(gateway.Options{
		Table:              s.functions,
		APIToken:           apiToken,
		Authority:          authority,
		WebhookSecret:      webhookSecret,
		ClientCertificates: settings.TLS.ClientCA != "",
		ClientNames:        settings.TLS.ClientNames,
		Timeout:            settings.RequestTimeout.Duration,
		MaxReviews:         settings.MaxReviews,
		MaxCalls:           settings.MaxCalls,
		Checks:             health,
		Log:                s.process.Log,
		Metrics:            s.process.Metrics,
		HideMetrics:        s.process.Mode == Lambda,
		Version:            s.process.Version,
	}), nil
}

// secretsFor gives nil if no route has this auth, so that a process needs no access to a secret that it does not use.
func (s *Service) secretsFor(ctx context.Context, auth functions.Auth, key string, ref secret.Ref) (gateway.Secrets, error) {
	if ref.IsZero() || !s.uses(auth) {
		return nil, nil
	}
	read := func(ctx context.Context) ([]string, error) { return s.process.Secrets.Values(ctx, ref) }
	current, err := read(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}

	// The apiserver unescapes a webhook's path, so no call would ever match a secret with a slash.
	if auth == functions.Webhook && strings.Contains(strings.Join(current, ""), "/") {
		return nil, fault.Invalid.Errorf("%s: it is one segment of a path, so it cannot hold a slash; use hex rather than base64", key)
	}
	return read, nil
}

// uses reports whether any route has this auth.
func (s *Service) uses(auth functions.Auth) bool {
	return slices.ContainsFunc(s.functions, func(function functions.Function) bool {
		return slices.ContainsFunc(function.Routes, func(route functions.Route) bool { return route.Auth == auth })
	})
}

// callTick goes through the gateway as any caller would, so that it has the same deadline, metrics and recovery.
func callTick(ctx context.Context, handler *gateway.Gateway) ([]byte, error) {
	response := handler.CallSelf(ctx, http.MethodPost, tick.Path)
	if err := response.Err(); err != nil {
		return nil, err
	}
	var report tick.Report
	if err := json.Unmarshal(response.Body, &report); err != nil {
		return nil, err
	}
	return response.Body, report.Err()
}
