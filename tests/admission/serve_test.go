package admission_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// versioned denies twice, so that a request that saw two versions would show it.
func versioned(version int) string {
	return fmt.Sprintf("package p\ndeny contains \"a%[1]d\"\ndeny contains \"b%[1]d\"\n", version)
}

func versionedDenial(version int) string { return fmt.Sprintf("[p] a%[1]d\n[p] b%[1]d", version) }

func TestReloadingUnderLoadLosesNoRequest(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	save(t, p, "policies/p.rego", versioned(0))
	gateway := p.Serve(t, "--policies", "policies", "--policy-refresh", "20ms")

	load, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	var answered atomic.Int64
	defer clients.Wait()
	defer stop()
	for range 4 {
		clients.Go(func() {
			for newest := 0; load.Err() == nil; answered.Add(1) {
				var version int
				got, err := denial(t, gateway.Endpoint)
				if _, _ = fmt.Sscanf(got, "[p] a%d", &version); err != nil || got != versionedDenial(version) || version < newest {
					t.Errorf("after version %d: %q, %v", newest, got, err)
					return
				}
				newest = version
			}
		})
	}
	reports := func(path, text string) func() error {
		return func() error {
			if reply := gateway.Call(t, http.MethodGet, path, nil).Expect(t, http.StatusOK); !strings.Contains(reply.Body, text) {
				return fmt.Errorf("%s lacks %q: %s", path, text, reply.Body)
			}
			return nil
		}
	}
	for version := 1; version <= 5; version++ {
		save(t, p, "policies/p.rego", versioned(version))
		sandboxtest.Eventually(t, denies(t, gateway.Endpoint, versionedDenial(version)))
	}

	save(t, p, "policies/p.rego", "package p\ndeny contains {")
	sandboxtest.Eventually(t, reports("/readyz", "its last good bundle is serving"))
	must.Succeed(t, reports("/metrics", `postern_policy_source_stale{source="policies"} 1`)())
	must.Succeed(t, denies(t, gateway.Endpoint, versionedDenial(5))())

	save(t, p, "policies/p.rego", versioned(6))
	sandboxtest.Eventually(t, reports("/readyz", `"policies":"ok"`))
	must.Succeed(t, denies(t, gateway.Endpoint, versionedDenial(6))())
	if answered.Load() == 0 {
		t.Error("there was no load")
	}
}

func TestLambdaReloadsWithinARequest(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	save(t, p, "policies/p.rego", versioned(0))
	lambda := p.With("POSTERN_POLICIES", filepath.Join(p.Dir, "policies")).With("POSTERN_WEBHOOK_SECRET", harness.WebhookSecret).Lambda(t)
	must.Succeed(t, denies(t, lambda.Endpoint, versionedDenial(0))())
	save(t, p, "policies/p.rego", versioned(1))
	sandboxtest.Eventually(t, denies(t, lambda.Endpoint, versionedDenial(1)))
}

func TestShadowModeAllowsButLogsAndCounts(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "policies/p.rego", versioned(0))
	p.WriteFile(t, "policies/team.rego", teamPolicy)
	gateway := p.Serve(t, "--policies", "policies", "--shadow", "--decision-log", "decisions.jsonl")
	for _, path := range []string{"/v1/mutate", "/v1/validate"} {
		gateway.Call(t, http.MethodPost, path, podReview).Expect(t, http.StatusOK, `"response":{"uid":"1","allowed":true}`)
	}
	gateway.Call(t, http.MethodGet, "/metrics", nil).Expect(t, http.StatusOK,
		`postern_admission_findings_total{action="deny",policy="p"} 1`,
		`postern_admission_review_seconds_count{phase="mutate",verdict="mutated"} 1`)

	log, err := os.ReadFile(filepath.Join(p.Dir, "decisions.jsonl"))
	must.Succeed(t, err)
	lines := strings.Split(string(log), "\n")
	if len(lines) != 3 || !strings.Contains(lines[0], `"mutators":["team"]`) || !strings.Contains(lines[1], `"allowed":false,"shadow":true`) {
		t.Errorf("the log holds %s", log)
	}
}

func TestBadInputIsRefusedByName(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "broken/p.rego", "package p\n\ndeny contains x if input.a\n")
	serve := []string{"serve", "--listen", "127.0.0.1:0"}
	p.Run(t, append(serve, "--policies", "broken")...).Expect(t, 2, "broken/p.rego:3: var x is unsafe")
	p.Run(t, append(serve, "--policies", "builtin:nope")...).Expect(t, 2, "builtin:nope is not a built-in set")
	p.Run(t, append(serve, "--policy-key", "key.pem", "--policy-key-algorithm", "HS256")...).Expect(t, 2, "go with policy.hmacKey")

	gateway := p.Serve(t)
	gateway.Call(t, http.MethodPost, "/v1/validate", `{"request": `).Expect(t, http.StatusBadRequest, "not valid JSON")
	gateway.Call(t, http.MethodPost, "/v1/mutate", `{"kind": "Pod"}`).Expect(t, http.StatusBadRequest, "not an AdmissionReview")
}
