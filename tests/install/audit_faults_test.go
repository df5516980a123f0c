package install_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/audit"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

// The kind's plural cannot be guessed, its first object is too deep to judge, and the first process dies in its turn.
func testAuditPastFaults(t *testing.T, cluster *sandboxtest.Cluster) {
	octopi := kubeclient.Resource{Group: "example.com", Version: "v1", Kind: "Octopus", Plural: "octopi"}
	deepen := patching(octopi, "", "deep", `{"spec": `+strings.Repeat("[", 400)+strings.Repeat("]", 400)+"}")
	must.Succeed(t, deepen(t.Context(), cluster.Client))

	judge := runtime.Goexit
	denyAll := policies.ProgramFunc(func(context.Context, *policies.Request) (policies.Result, error) {
		judge()
		return policies.Result{Findings: []policies.Finding{{Message: "no", Action: policies.Deny}}}, nil
	})
	set := &policies.Set{
		Policies: []*policies.Policy{
			{Name: "octopi", Action: policies.Deny, Validator: denyAll, Rules: match.Rules{{Resources: []string{"octopi"}}}},
			{
				Name: "at-admission", Validator: denyAll, Rules: match.Rules{{Kinds: []string{"ConfigMap"}}},
				Actions: map[policies.Point]policies.Action{policies.AtAdmission: policies.Deny},
			},
		},
		Notices: policies.Notices{{File: "other.yaml", Message: "it generates", Unenforced: true}},
	}
	now := time.Now()
	auditor := audit.Auditor{
		Kube: cluster.Client, Module: "faults", Interval: time.Hour, Now: func() time.Time { return now },
		Evaluator: must.Get(admission.New(admission.Options{Policies: admission.Fixed(set)}))(t),
	}

	died := make(chan struct{})
	go func() {
		defer close(died)
		actions, err := auditor.Tick(t.Context())
		t.Errorf("the policy was never asked: %v, %v", actions, err)
	}()
	<-died
	judge = func() {}
	if actions := must.Get(auditor.Tick(t.Context()))(t); len(actions) > 0 {
		t.Errorf("the turn has not run out, and another did %v", actions)
	}

	now = now.Add(2 * time.Minute)
	if actions := fmt.Sprint(must.Get(auditor.Tick(t.Context()))(t)); !strings.Contains(actions, "other.yaml: not enforced: it generates") {
		t.Errorf("the audit does not name what it left out: %s", actions)
	}
	last := must.Get(audit.Last(t.Context(), cluster.Client, "faults"))(t)
	if diff := cmp.Diff([]*audit.Counts{{Policy: "octopi", Deny: 1}, {Policy: "limits", Errors: 1}}, last.Policies); diff != "" {
		t.Error(diff)
	}
}
