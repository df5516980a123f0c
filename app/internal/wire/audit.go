package wire

import (
	"context"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/audit"
)

// auditTask is the task that audits the default cluster.
func (a *Admission) auditTask(ctx context.Context, evaluator *admission.Evaluator) (task, error) {
	client, err := a.connections.Kube(ctx)
	if err != nil {
		return nil, err
	}
	p, settings := a.process, a.process.Config.Audit
	auditor := &audit.Auditor{
		Kube: client, Module: p.Config.Name, Evaluator: evaluator,
		Interval: settings.Interval.Duration, SkipOwned: settings.SkipOwned, PageSize: settings.PageSize, Reports: settings.Reports,
		Metrics: new(audit.Metrics), Now: p.Now,
	}
	return auditor.Tick, p.Metrics.Register(auditor.Metrics)
}

// lastAudit reads what the last audit stored, whichever process made it.
func (a *Admission) lastAudit(ctx context.Context) (*audit.Summary, error) {
	client, err := a.connections.Kube(ctx)
	if err != nil {
		return nil, err
	}
	return audit.Last(ctx, client, a.process.Config.Name)
}
