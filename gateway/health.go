package gateway

import (
	"context"
	"net/http"
	"time"

	"postern.dev/postern/functions"
)

// Less than a kubelet's default probe timeout.
const healthTimeout = 900 * time.Millisecond

// Severity is what a failing check does to the probes.
type Severity int

const (
	// Advisory shows as "degraded" and fails no probe, as when a stale bundle still serves.
	Advisory Severity = iota
	// Readiness fails /readyz.
	Readiness
	// Liveness fails /healthz too: a restart should help.
	Liveness
)

// A Check is a line of /healthz and /readyz. Anyone may read its error, which must hold no secret.
type Check struct {
	Name     string
	Severity Severity
	Run      func(context.Context) error
}

type healthReport struct {
	Status string            `json:"status" enum:"ok,degraded,failing"`
	Checks map[string]string `json:"checks" doc:"For each check, ok or the cause"`
}

// health makes a probe, which fails when a check of at least that severity does.
func (g *Gateway) health(probe Severity) func(context.Context) (functions.Response, error) {
	return func(ctx context.Context) (functions.Response, error) {
		ctx, cancel := context.WithTimeout(ctx, healthTimeout)
		defer cancel()

		status := http.StatusOK
		report := healthReport{Status: "ok", Checks: map[string]string{}}
		fail := func(name, cause string, severity Severity) {
			report.Checks[name] = cause
			if severity >= probe {
				status, report.Status = http.StatusServiceUnavailable, "failing"
			} else if status == http.StatusOK {
				report.Status = "degraded"
			}
		}

		if g.draining.Load() {
			fail("shutdown", "the gateway is shutting down", Readiness)
		}
		for _, check := range g.options.Checks {
			report.Checks[check.Name] = "ok"
			if err := check.Run(ctx); err != nil {
				fail(check.Name, err.Error(), check.Severity)
			}
		}
		return functions.JSON(status, report)
	}
}
