package caller

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"
)

// An Outcome is what came of an action.
type Outcome string

// The outcomes.
const (
	Done    Outcome = "done"
	Refused Outcome = "refused"
	Failed  Outcome = "failed"
)

// An AuditLine says who did what, or was refused it.
type AuditLine struct {
	Caller      Caller
	Action      string
	Environment string
	Outcome     Outcome
	// Status is HTTP's, if the action was a call.
	Status int
	Reason string
}

// Write logs the line whatever the log's level is, so that turning the noise down does not turn the audit off.
func (l AuditLine) Write(ctx context.Context, log *slog.Logger) {
	line := slog.NewRecord(time.Now(), slog.LevelInfo, "audit", 0)
	add := func(key, value string) {
		if value != "" {
			line.AddAttrs(slog.String(key, fmt.Sprintf("%.300s", value)))
		}
	}
	add("caller", cmp.Or(l.Caller.Name, "anonymous"))
	add("subject", l.Caller.Subject)
	add("action", l.Action)
	add("environment", l.Environment)
	add("outcome", string(l.Outcome))
	if l.Status != 0 {
		line.AddAttrs(slog.Int("status", l.Status))
	}
	add("reason", l.Reason)
	_ = log.Handler().Handle(ctx, line) // there is nowhere else to report a log that fails
}
