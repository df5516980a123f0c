package load

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
)

const kubeMgmtConfigMaps = `apiVersion: v1
kind: ConfigMap
metadata: {name: names, namespace: opa, labels: {openpolicyagent.org/policy: rego}}
data:
  lib.rego: |
    package lib
    banned { input.request.name == data.opa.lists["banned.json"][_] }
  main: |
    package kubernetes.admission
    deny["a banned name"] { data.lib.banned }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: lists, labels: {openpolicyagent.org/data: opa}}
data: {banned.json: '["db"]'}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: other}
data: {main: not Rego}
`

func TestKubeMgmtsConfigMapsHoldRegoAndData(t *testing.T) {
	files := map[string]string{"maps.yaml": kubeMgmtConfigMaps}
	_, set, err := Build(".", asFiles(files), bundle.PackOptions{})
	must.Succeed(t, err)
	if got := denials(t, set, nil, `{name: db}`) + denials(t, set, nil, `{name: web}`); got != "a banned name" {
		t.Errorf("got %q", got)
	}
	if policy := set.Policies[0]; policy.File != "maps.yaml" || policy.Line != 9 || len(set.Used) != 2 {
		t.Errorf("the policy is at %s:%d, and %d ConfigMaps are used", policy.File, policy.Line, len(set.Used))
	}

	_, err = compileFiles(map[string]string{"maps.yaml": strings.Replace(kubeMgmtConfigMaps, "data.lib.banned", "x", 1)})
	wantError(t, err, "maps.yaml:10: var x is unsafe")
	_, err = compileFiles(map[string]string{"maps.yaml": strings.Replace(kubeMgmtConfigMaps, `["db"]`, "db", 1)})
	wantError(t, err, "ConfigMap lists: data.banned.json is not JSON")
}

const protectingTemplate = `apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: keep}
spec:
  crd: {spec: {names: {kind: Keep}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package keep
      violation[{"msg": "no"}] { input.review.object.spec }
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Keep, metadata: {name: c}, spec: {match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}}}
`

func TestAConstraintThatWillBeSentAnothersDeletesGetsAWarning(t *testing.T) {
	for kind, want := range map[string]int{"Pod": 1, "Service": 0} {
		neighbour := withMetadata("{match: {kinds: [" + kind + "], operations: [DELETE]}}")
		notices := mustCompile(t, map[string]string{"t.yaml": protectingTemplate, "p.rego": neighbour}).Notices
		if len(notices) != want || want > 0 && !strings.Contains(notices[0].String(), "t.yaml:12: warning: Keep c also judges the deletes") {
			t.Errorf("beside a policy on %s: got %v", kind, notices)
		}
	}
}

func TestATemplateThatReadsWhatNoReviewHasGetsAWarning(t *testing.T) {
	set := mustCompile(t, map[string]string{"t.yaml": strings.Replace(protectingTemplate, "input.review", "input.request", 1)})
	if len(set.Notices) != 1 || !strings.HasPrefix(set.Notices[0].String(), "t.yaml:10: warning: input.request is in no review") {
		t.Errorf("got %v", set.Notices)
	}
}

func TestATemplatesSourceMayLieBesideItAndBeTestedAlone(t *testing.T) {
	files := map[string]string{"src.rego": "package keep\n" + `violation[{"msg": "no"}] { input.review.object.spec }`}
	wantError(t, mustCompile(t, files).Notices.Err(), "src.rego:2: not enforced")
	must.Succeed(t, Inspect(map[string]bundle.Files{".": asFiles(files)}, policies.Settings{}).Notices.Err())

	files["t.yaml"] = protectingTemplate
	must.Succeed(t, mustCompile(t, files).Notices.Err())
}

func TestUnitTestsDoNotHideARuleThatIsNotEnforced(t *testing.T) {
	files := asFiles(map[string]string{"p.rego": "package p\nallow if input.request.name"})
	wantError(t, Inspect(map[string]bundle.Files{".": files}, policies.Settings{}).Notices.Err(), "p.rego:2: not enforced: rule allow")
}

func TestSelfChecksAreCountedAndAMismatchIsLogged(t *testing.T) {
	var log bytes.Buffer
	loader := must.Get(New(t.Context(), Options{SelfCheckOneIn: 1, Log: slog.New(slog.NewTextHandler(&log, nil))}))(t)
	count := func(result string) int {
		return int(testutil.ToFloat64(loader.metrics.selfChecks.WithLabelValues(result)))
	}
	set := loader.Current(t.Context())
	denials(t, set, nil, `{object: {kind: Pod, spec: {hostPID: true}}}`)
	if count("match") != len(set.Policies) || count("mismatch") != 0 {
		t.Errorf("%d policies gave %d matches and %d mismatches", len(set.Policies), count("match"), count("mismatch"))
	}

	loader.settingsFor("r1").SelfCheck.Record("data.p.deny", "u", false)
	if count("mismatch") != 1 || !strings.Contains(log.String(), "rule=data.p.deny uid=u revision=r1") {
		t.Errorf("got %d mismatches and the log %q", count("mismatch"), &log)
	}
	if loader.settingsFor("r2").SelfCheck.Failed() {
		t.Error("the next set starts with its shortcuts off")
	}
}

func TestTheBuiltInSetsLoadWithNoNotice(t *testing.T) {
	loader := must.Get(New(t.Context(), Options{Sources: []string{"builtin:baseline", "builtin:restricted", "builtin:harden"}}))(t)
	if notices := loader.Current(t.Context()).Notices; len(notices) > 0 {
		t.Errorf("got %v", notices)
	}
}

func TestConftestsPoliciesJudgeTheObjectOfAReview(t *testing.T) {
	set := mustCompile(t, map[string]string{"p.rego": "package main\n" + `deny_pid contains input.metadata.name if input.spec.hostPID`})
	for request, want := range map[string]string{
		`{operation: CREATE, object: {metadata: {name: a}, spec: {hostPID: true}}}`:    "a",
		`{operation: DELETE, oldObject: {metadata: {name: b}, spec: {hostPID: true}}}`: "b",
		`{operation: CREATE, object: {metadata: {name: c}}}`:                           "",
		`{operation: CREATE}`: "error: the review has no object",
	} {
		if got := denials(t, set, nil, request); got != want {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
	if operations := set.Policies[0].Rules[0].Operations; strings.Join(operations, " ") != "CREATE UPDATE" {
		t.Errorf("with no match it judges %v", operations)
	}
}
