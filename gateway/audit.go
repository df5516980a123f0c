package gateway

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/identity/caller"
)

// audit writes a line for a refusal, and for a write by someone who was authenticated.
func (e *endpoint) audit(ctx context.Context, line caller.AuditLine, status int) {
	writes := e.route.Method != http.MethodGet || e.route.Audited
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		line.Outcome = caller.Refused
	case !writes || line.Caller.Name == "":
		return
	case status >= http.StatusBadRequest:
		line.Outcome = caller.Failed
	default:
		line.Outcome = caller.Done
	}
	line.Action, line.Status = e.route.Method+" "+e.route.Path, status
	line.Write(ctx, e.gateway.options.Log)
}

// environmentOf gives the id in the path of a route about one environment.
func environmentOf(route functions.Route, parameters map[string]string) string {
	if !strings.Contains(route.Path, "/environments/{id}") {
		return ""
	}
	return fmt.Sprintf("%.63s", parameters["id"])
}
