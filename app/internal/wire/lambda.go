package wire

import (
	"context"

	"postern.dev/postern/functions"
	"postern.dev/postern/gateway/lambda"
	"postern.dev/postern/internal/fault"
)

// An Invoker answers Lambda's invocations.
type Invoker struct {
	events lambda.Handler
	after  []func(context.Context)
}

// Invoker builds the service for Lambda. Its URL is public, so it refuses to start unguarded.
func (r *Runtime) Invoker(ctx context.Context) (*Invoker, error) {
	s, err := r.Service(ctx)
	switch {
	case err != nil:
		return nil, err
	case s.uses(functions.Webhook) && r.Config.WebhookSecret.IsZero():
		return nil, fault.Invalid.Errorf("on Lambda the webhooks need POSTERN_WEBHOOK_SECRET; set it, or leave them out of POSTERN_FUNCTIONS")
	case s.uses(functions.APIToken) && r.Config.APIToken.IsZero():
		return nil, fault.Invalid.Errorf("on Lambda the API needs POSTERN_API_TOKEN; set it, or leave its functions out of POSTERN_FUNCTIONS")
	}
	handler, err := r.Gateway(ctx, s)
	if err != nil {
		return nil, err
	}
	scheduled := func(ctx context.Context) ([]byte, error) { return tickThrough(ctx, handler) }
	return &Invoker{events: lambda.Handler{HTTP: handler, Scheduled: scheduled}, after: s.AfterInvoke}, nil
}

// Invoke answers one event.
func (i *Invoker) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	reply, err := i.events.Invoke(ctx, payload)
	for _, after := range i.after {
		after(ctx)
	}
	return reply, err
}
