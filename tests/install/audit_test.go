package install_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/audit"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/load"
	"postern.dev/postern/policies/stored"
	"postern.dev/postern/tests/harness"
)

const (
	auditedDefinition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: %[2]s.%[1]s, annotations: {api-approved.kubernetes.io: unapproved}},
  spec: {group: %[1]s, scope: %[5]s, names: {plural: %[2]s, kind: %[3]s}, versions: [{name: %[4]s, served: true, storage: true,
    subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
	ownedTemplate = `{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: owned}, spec: {
  crd: {spec: {names: {kind: Owned}}}, targets: [{target: admission.k8s.gatekeeper.sh,
  rego: "package t\nviolation[{\"msg\": \"no owner\"}] { not input.review.object.metadata.labels.owner }"}]}}`
	ownedConstraint = `{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Owned, metadata: {name: owned},
  spec: {enforcementAction: dryrun, match: {name: "map-*", kinds: [{apiGroups: [""], kinds: [ConfigMap]}]}}}`
	lastMapPolicy = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: last-map}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]},
  validations: [{expression: "object.metadata.name != 'map-24'"}]}}`
	lastMapBinding = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: last-map},
  spec: {policyName: last-map, validationActions: [Deny]}}`
	auditedMaps = 25
)

var (
	policyReports = kubeclient.Resource{
		Group: "wgpolicyk8s.io", Version: "v1alpha2", Kind: "PolicyReport", Plural: "policyreports", Namespaced: true,
	}
	ownedConstraints = kubeclient.Resource{Group: stored.ConstraintsGroup, Version: "v1beta1", Kind: "Owned", Plural: "owned"}
)

// An audit reads every namespace and needs definitions, so it has a cluster of its own.
func TestTheAudit(t *testing.T) {
	t.Parallel()
	cluster, _ := sandboxtest.Private(t)
	manifests := []string{
		fmt.Sprintf(auditedDefinition, "wgpolicyk8s.io", "policyreports", "PolicyReport", "v1alpha2", "Namespaced"),
		fmt.Sprintf(auditedDefinition, stored.ConstraintsGroup, "owned", "Owned", "v1beta1", "Cluster"),
		fmt.Sprintf(auditedDefinition, stored.Templates.Group, "constrainttemplates", "ConstraintTemplate", "v1", "Cluster"),
		fmt.Sprintf(auditedDefinition, "example.com", "octopi", "Octopus", "v1", "Cluster"),
		ownedConstraint,
		"{apiVersion: example.com/v1, kind: Octopus, metadata: {name: deep}}",
		"{apiVersion: example.com/v1, kind: Octopus, metadata: {name: plain}}",
	}
	for i := range auditedMaps {
		manifests = append(manifests, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: map-%02d, namespace: default}}", i))
	}
	for _, manifest := range manifests {
		sandboxtest.Eventually(t, func() error { return create(t.Context(), cluster.Client, manifest) })
	}

	t.Run("in turns", func(t *testing.T) { testAuditInTurns(t, cluster) })
	t.Run("past what goes wrong", func(t *testing.T) { testAuditPastFaults(t, cluster) })

	s := siteOf(harness.New(t).On(cluster, "audited"))
	s.WriteFile(t, "owned.yaml", ownedTemplate+"\n---\n"+ownedConstraint)
	s.WriteFile(t, "postern.yaml", "policies: [builtin:baseline, owned.yaml]\nfunctions: [audit, tick, doctor]\naudit: {interval: 1h}")
	t.Run("with an install's rights", func(t *testing.T) {
		s.applyManifests(t)
		auditor := s.startPod(t, "audited-auditor")
		auditor.Call(t, http.MethodPost, "/v1/tick", nil).Expect(t, http.StatusOK, `"ok":true`)
		sandboxtest.Eventually(t, func() error {
			metrics := auditor.Call(t, http.MethodGet, "/metrics", nil).String()
			return refusal(errors.New(metrics), `postern_audit_findings{action="audit",policy="owned"} 24`)
		})
		if reports := reportVersions(t, cluster); len(reports) != auditedMaps-1 {
			t.Errorf("got the reports %v", reports)
		}
		account := cluster.As(t, cluster.Token(t, s.system, "audited-auditor"))
		must.Succeed(t, refusal(listing(kubeclient.Secrets, s.system)(t.Context(), account.Client), "forbidden"))
	})
	t.Run("on Lambda", func(t *testing.T) {
		function := s.With("POSTERN_AUDIT_INTERVAL", "1ms").With("POSTERN_AUDIT_REPORTS", "false").With("POSTERN_API_TOKEN", "a-token")
		lambda := function.Lambda(t)
		sandboxtest.Eventually(t, func() error { // the pod may have been stopped in its turn
			return refusal(errors.New(lambda.Invoke(t, `{"detail-type": "Scheduled Event"}`)), "24 with findings")
		})
		if reports := reportVersions(t, cluster); len(reports) > 0 {
			t.Errorf("reports are off, and these are left: %v", reports)
		}
		s.Run(t, "manifests", "--format", "lambda", "--out", "aws").Expect(t, 0)
		template := readFile(t, s.Dir, "aws", "template.yaml")
		if !strings.Contains(template, "POSTERN_FUNCTIONS: audit,tick") || !strings.Contains(template, "ScheduleV2") ||
			strings.Contains(template, "AuditorUrl") {
			t.Errorf("want an auditor with a schedule and no URL, got:\n%s", template)
		}
	})
	t.Run("of the cluster's own policies", func(t *testing.T) { testAuditOfObjects(t, cluster) })
	t.Run("as the console reads it", func(t *testing.T) {
		s.WriteFile(t, "postern.yaml", "policies: [owned.yaml]\nfunctions: [audit, tick, status, console]\naudit: {interval: 1h}")
		s.applyManifests(t)
		account := cluster.As(t, cluster.Token(t, s.system, "audited-provisioner"))
		sandboxtest.Eventually(t, func() error {
			last, err := audit.Last(t.Context(), account.Client, "audited")
			if last == nil || !maps.Equal(last.Namespaces["owned"], map[string]int{"default": auditedMaps - 1}) {
				return errors.Join(err, fmt.Errorf("got the summary %+v", last))
			}
			return nil
		})
	})
	t.Run("of many reports", func(t *testing.T) { testAuditOfManyReports(t, cluster) })
}

func testAuditOfObjects(t *testing.T, cluster *sandboxtest.Cluster) {
	for _, manifest := range []string{ownedTemplate, lastMapPolicy, lastMapBinding} {
		must.Succeed(t, create(t.Context(), cluster.Client, manifest))
	}
	s := siteOf(harness.New(t).On(cluster, "objects"))
	s.WriteFile(t, "postern.yaml", `{policies: ["cluster://"], functions: [audit, tick], audit: {interval: 1h}}`)
	s.applyManifests(t)
	s.startPod(t, "objects-auditor").Call(t, http.MethodPost, "/v1/tick", nil).Expect(t, http.StatusOK, `"ok":true`)

	var last *audit.Summary
	sandboxtest.Eventually(t, func() (err error) {
		if last, err = audit.Last(t.Context(), cluster.Client, "objects"); last == nil {
			return errors.Join(err, errors.New("no audit has finished"))
		}
		return nil
	})
	findings := map[string]int{}
	for _, counts := range last.Policies {
		findings[counts.Policy] = counts.Deny + counts.Audit
	}
	if !maps.Equal(findings, map[string]int{"owned": 24, "last-map": 1}) || len(last.Problems) > 0 {
		t.Errorf("got the findings %v, and the problems %q", findings, last.Problems)
	}
	status := object.Map(get[*unstructured.Unstructured](t, cluster, ownedConstraints, "", "owned").Object, "status")
	if status["totalViolations"] != int64(24) {
		t.Errorf("got the status %v", status)
	}
}

func reportVersions(t *testing.T, cluster *sandboxtest.Cluster) (versions []string) {
	t.Helper()
	for _, report := range must.Get(untyped(cluster.Client, policyReports, "").Collect(t.Context(), kubeclient.ListOptions{}))(t) {
		versions = append(versions, object.String(report.Object, "scope", "name")+"@"+report.GetResourceVersion())
	}
	return versions
}

func testAuditInTurns(t *testing.T, cluster *sandboxtest.Cluster) {
	parsed := must.Get(load.Parse(".", bundle.Files{"owned.yaml": []byte(ownedTemplate + "\n---\n" + ownedConstraint)}))(t)
	set := must.Get(load.Compile(policies.Settings{}, parsed))(t)
	owned := set.Policies[0]
	owned.Object = &policies.ObjectRef{APIVersion: stored.ConstraintsGroup + "/v1beta1", Kind: "Owned", Name: "owned"}

	// Each tick has an auditor of its own, as on another replica.
	now, whileJudging := time.Now(), func(string) {}
	tick := func(ctx context.Context, shadow bool) string {
		evaluator := must.Get(admission.New(admission.Options{
			Policies: admission.Fixed(set), Shadow: shadow,
			After: func(_ context.Context, request *policies.Request, _ *admission.Decision) { whileJudging(request.Name) },
		}))(t)
		auditor := audit.Auditor{
			Kube: cluster.Client, Module: "turns", Evaluator: evaluator, Interval: time.Hour, PageSize: 10, Reports: true,
			Now: func() time.Time { return now },
		}
		return fmt.Sprint(must.Get(auditor.Tick(ctx))(t))
	}
	expectTick := func(ctx context.Context, shadow bool, want string) {
		t.Helper()
		if got := tick(ctx, shadow); !strings.Contains(got, want) || strings.Contains(got, "left out") {
			t.Fatalf("want a tick with %q, got %s", want, got)
		}
	}
	nextAudit := func(shadow bool, want string) {
		t.Helper()
		now = now.Add(time.Hour)
		expectTick(t.Context(), shadow, want)
	}
	constraint := func() *unstructured.Unstructured {
		return get[*unstructured.Unstructured](t, cluster, ownedConstraints, "", "owned")
	}
	expectStatus := func(total, listed int, first string) {
		t.Helper()
		status := object.Map(constraint().Object, "status")
		violations := maps.Collect(object.Maps(status, "violations"))
		if status["totalViolations"] != int64(total) || len(violations) != listed || status["byPod"] == nil ||
			listed > 0 && (violations[0]["name"] != first || violations[0]["enforcementAction"] != "dryrun") {
			t.Errorf("want %d violations from %s on, got %v", total, first, status)
		}
	}
	must.Get(untyped(cluster.Client, ownedConstraints, "").Sub("status").
		Patch(t.Context(), "owned", types.MergePatchType, []byte(`{"status": {"byPod": [{"id": "another's"}]}}`)))(t)

	unwritten := constraint().GetResourceVersion()
	nextAudit(true, "25 with findings")
	if len(reportVersions(t, cluster)) > 0 || constraint().GetResourceVersion() != unwritten {
		t.Error("an audit in shadow mode wrote something")
	}

	// The time runs out in the second page, while another replica finds the turn taken.
	now = now.Add(time.Hour)
	ctx, cancel := context.WithCancel(t.Context())
	whileJudging = func(name string) {
		if name == "map-15" {
			expectTick(t.Context(), false, "[]")
			cancel()
		}
	}
	expectTick(ctx, false, "objects so far")
	cancel()
	whileJudging = func(name string) {
		if name == "map-00" {
			t.Error("the next turn began again")
		}
	}
	expectTick(t.Context(), false, "25 with findings")
	expectStatus(25, 20, "map-00")
	expectTick(t.Context(), false, "[]")
	whileJudging = func(string) {}

	reports, version := reportVersions(t, cluster), constraint().GetResourceVersion()
	nextAudit(false, "25 with findings")
	if len(reports) != auditedMaps || !slices.Equal(reports, reportVersions(t, cluster)) || constraint().GetResourceVersion() != version {
		t.Errorf("nothing changed, and %v became %v", reports, reportVersions(t, cluster))
	}

	mend := patching(kubeclient.ConfigMaps, "default", "map-00", `{"metadata": {"labels": {"owner": "us"}}}`)
	must.Succeed(t, mend(t.Context(), cluster.Client))
	nextAudit(false, "24 with findings")
	expectStatus(24, 20, "map-01")
	isMended := func(report string) bool { return strings.HasPrefix(report, "map-00@") }
	if left := reportVersions(t, cluster); !slices.Equal(left, slices.DeleteFunc(reports, isMended)) {
		t.Errorf("want only the mended object's report gone, got %v", left)
	}
	if last := must.Get(audit.Last(t.Context(), cluster.Client, "turns"))(t); last.Policies[0].Audit != 24 {
		t.Errorf("got the counts %+v", last.Policies[0])
	}

	owned.Actions[policies.AtScan], owned.Actions[policies.AtAdmission] = "", ""
	nextAudit(false, "audited 0 objects")
	expectStatus(0, 0, "")
	if left := reportVersions(t, cluster); len(left) > 0 {
		t.Errorf("no policy judges their kind, and these reports are left: %v", left)
	}
}
