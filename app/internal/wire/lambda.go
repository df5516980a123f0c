package wire

import (
	"context"
	"os"

	"postern.dev/postern/functions"
	"postern.dev/postern/gateway/lambda"
	"postern.dev/postern/gateway/lambda/emf"
	"postern.dev/postern/internal/fault"
)

// An Invoker answers Lambda's invocations.
type Invoker struct {
	events  lambda.Handler
	workers []worker
}

// Invoker puts the service behind Lambda. A function's URL is public, so it refuses routes that no secret guards.
func (s *Service) Invoker(ctx context.Context) (*Invoker, error) {
	switch {
	case s.uses(functions.Webhook) && s.process.Config.WebhookSecret.IsZero():
		return nil, fault.Invalid.Errorf("on Lambda the webhooks need POSTERN_WEBHOOK_SECRET; set it, or leave them out of POSTERN_FUNCTIONS")
	case s.uses(functions.APIToken) && s.process.Config.APIToken.IsZero() && len(s.process.Config.Issuers) == 0:
		return nil, fault.Invalid.Errorf("on Lambda the API needs POSTERN_API_TOKEN; set it, or leave its functions out of POSTERN_FUNCTIONS")
	}
	handler, err := s.newGateway(ctx)
	if err != nil {
		return nil, err
	}
	scheduled := func(ctx context.Context) ([]byte, error) {
		// Admission has a schedule only so that its workers see to the cluster's policies while no review comes.
		if !s.process.serves("tick") && s.process.Config.ReadsCluster() {
			return []byte("{}"), nil
		}
		return callTick(ctx, handler)
	}
	return &Invoker{events: lambda.Handler{HTTP: handler, Scheduled: scheduled}, workers: s.workers}, nil
}

// Invoke answers one event.
func (i *Invoker) Invoke(ctx context.Context, event []byte) ([]byte, error) {
	reply, err := i.events.Invoke(ctx, event)
	for _, worker := range i.workers {
		if worker.afterInvoke != nil {
			worker.afterInvoke(ctx)
		}
	}
	return reply, err
}

// metricsWorker writes the metrics to the log, where CloudWatch finds them, since nothing can scrape a frozen process.
func metricsWorker(p *Process) worker {
	writer := emf.NewWriter(os.Stdout, p.Metrics, string(p.Config.Name))
	return worker{afterInvoke: func(ctx context.Context) {
		if err := writer.Flush(p.Now()); err != nil {
			p.Log.WarnContext(ctx, "cannot write the metrics", "error", err)
		}
	}}
}
