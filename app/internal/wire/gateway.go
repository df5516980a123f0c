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

// Gateway puts a service behind HTTP. It reads the secrets once, so that a missing one stops the start.
func (r *Runtime) Gateway(ctx context.Context, s *Service) (*gateway.Gateway, error) {
	apiToken, tokenErr := r.guard(ctx, s, functions.APIToken, "apiToken", r.Config.APIToken)
	webhookSecret, secretErr := r.guard(ctx, s, functions.Webhook, "webhookSecret", r.Config.WebhookSecret)
	if err := errors.Join(tokenErr, secretErr); err != nil {
		return nil, err
	}
	return gateway.New(gateway.Options{
		Table:              s.Table,
		APIToken:           apiToken,
		WebhookSecret:      webhookSecret,
		ClientCertificates: r.Config.TLS.ClientCA != "",
		ClientNames:        r.Config.TLS.ClientNames,
		Timeout:            r.Config.RequestTimeout.Duration,
		MaxReviews:         r.Config.MaxReviews,
		MaxCalls:           r.Config.MaxCalls,
		Checks:             s.Checks,
		Log:                r.Log,
		Metrics:            r.Metrics,
		HideMetrics:        r.Mode == Lambda,
		Version:            r.Version,
	}), nil
}

// guard is nil where no route needs the secret, so that a process need not be able to read the other's.
func (r *Runtime) guard(ctx context.Context, s *Service, auth functions.Auth, key string, ref secret.Ref) (gateway.Secrets, error) {
	if ref.IsZero() || !s.uses(auth) {
		return nil, nil
	}
	values := func(ctx context.Context) ([]string, error) { return r.Secrets.Values(ctx, ref) }
	current, err := values(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	// The apiserver unescapes a webhook's path, so no call would ever match.
	if auth == functions.Webhook && slices.ContainsFunc(current, func(value string) bool { return strings.Contains(value, "/") }) {
		return nil, fault.Invalid.Errorf("%s: it is one segment of a path, so it cannot hold a slash; use hex rather than base64", key)
	}
	return values, nil
}

func (s *Service) uses(auth functions.Auth) bool {
	for _, function := range s.Table {
		for _, route := range function.Routes {
			if route.Auth == auth {
				return true
			}
		}
	}
	return false
}

// Caller reaches a function: in the configured gateway if there is one, or else in this process.
func (r *Runtime) Caller(ctx context.Context, only ...string) (functions.Caller, error) {
	if r.Config.Gateway == "" {
		s, err := r.Service(ctx, only...)
		if err != nil {
			return nil, err
		}
		return s.Table, nil
	}
	var token string
	if !r.Config.APIToken.IsZero() {
		tokens, err := r.Secrets.Values(ctx, r.Config.APIToken)
		if err != nil {
			return nil, fmt.Errorf("apiToken: %w", err)
		}
		token = tokens[0]
	}
	return gateway.NewClient(r.Config.Gateway, token, r.Config.GatewayCA)
}

// tickThrough calls tick as any caller would, so that it has the same deadline, metrics and recovery.
func tickThrough(ctx context.Context, handler *gateway.Gateway) ([]byte, error) {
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
