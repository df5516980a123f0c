package install_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/audit"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/policies"
)

// There are more reports than an audit with pages of one object holds, and fewer than one with pages of two does.
func testAuditOfManyReports(t *testing.T, cluster *sandboxtest.Cluster) {
	const ranges = 41
	for i := range ranges {
		manifest := fmt.Sprintf("{apiVersion: v1, kind: LimitRange, metadata: {name: range-%d, namespace: default}}", i)
		must.Succeed(t, create(t.Context(), cluster.Client, manifest))
	}
	mended := ""
	needs := []policies.Need{{{Version: "v1", Kind: "LimitRange"}}}
	deny := policies.ProgramFunc(func(ctx context.Context, request *policies.Request) (policies.Result, error) {
		// The audit must have read it already, since a policy's own time would not do for a large one.
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		if _, err := request.Inventory(ctx, needs); err != nil || request.Name == mended {
			return policies.Result{}, err
		}
		return policies.Result{Findings: []policies.Finding{{Message: "no", Action: policies.Deny}}}, nil
	})
	set := &policies.Set{Policies: []*policies.Policy{
		{Name: "ranges", Action: policies.Deny, Validator: deny, Inventory: needs, Rules: match.Rules{{Kinds: []string{"LimitRange"}}}},
	}}

	proxy := apiproxy.New(t, cluster.Client)
	expect := func(pageSize, denied, lists, writes int) {
		t.Helper()
		auditor := audit.Auditor{
			Kube: proxy.Client, Module: "many", PageSize: pageSize, Reports: true, Now: time.Now,
			Evaluator: must.Get(admission.New(admission.Options{Policies: admission.Fixed(set)}))(t),
		}
		must.Get(auditor.Tick(t.Context()))(t)
		calls := map[bool]int{}
		for _, call := range proxy.Take() {
			if strings.Contains(call.Path, "/namespaces/default/policyreports") {
				calls[call.Writes()]++
			}
		}
		last := must.Get(audit.Last(t.Context(), cluster.Client, "many"))(t)
		if last.Policies[0].Deny != denied || calls[false] != lists || calls[true] != writes {
			t.Errorf("with pages of %d: got %+v, %d lists and %d writes", pageSize, last.Policies[0], calls[false], calls[true])
		}
	}
	expect(2, ranges, 1, ranges)
	expect(2, ranges, 1, 0)
	mended = "range-7"
	expect(1, ranges-1, 1+ranges, 1)
}
