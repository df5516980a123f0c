package gateway

import (
	"context"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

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

// A Check is a line of /healthz and /readyz. Anyone may read its error, so that holds no secret.
type Check struct {
	Name     string
	Severity Severity
	Run      func(context.Context) error
}

type healthReport struct {
	Status string            `json:"status" enum:"ok,degraded,failing"`
	Checks map[string]string `json:"checks" doc:"For each check, ok or the cause"`
}

func (g *Gateway) health(probe Severity) echo.HandlerFunc {
	return func(c echo.Context) error {
		ctx, cancel := context.WithTimeout(c.Request().Context(), healthTimeout)
		defer cancel()
		status, report := http.StatusOK, healthReport{Status: "ok", Checks: map[string]string{}}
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
		response, err := functions.JSON(status, report)
		if err == nil {
			write(c.Response(), response)
		}
		return err
	}
}
