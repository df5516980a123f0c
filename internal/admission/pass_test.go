package admission

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

const (
	denies = `deny contains "no"`
	fails  = `deny contains "no" if 1 / 0`
)

func TestVerdicts(t *testing.T) {
	plain := pod(t, "name: web-1, labels: {app: web}", "")
	statusUpdate := reviewOf(t, match.Update, plain, plain, "subResource", "status")
	const conflict = "f = 1 { true }\nf = 2 { true }\nviolation[{\"msg\": \"no\"}] { f }"
	for name, c := range map[string]struct {
		sources []string
		body    []byte
		want    string
	}{
		"all denials come together": {
			sources: []string{
				policy("b", "", denies), policy("a", "", `deny contains {"msg": "no", "field": "spec.x"}`), constraint("c", "", alwaysViolated),
			},
			want: "403 [a] no (spec.x) | [b] no | [c] no"},
		"a warning is one line": {sources: []string{policy("p", "", `warn contains "a\nb"`)}, want: "allowed; warning [p] a b"},
		"action warn":           {sources: []string{policy("p", "action: warn", denies)}, want: "allowed; warning [p] no"},
		"action audit":          {sources: []string{policy("p", "action: audit", denies)}, want: "allowed; audit [p] no"},
		"an error fails closed": {sources: []string{policy("p", "", fails)}, want: "500 [p] error: 0.rego:5: div: divide by zero"},
		"a denial's code beats an error's": {
			sources: []string{policy("a", "", fails), policy("b", "", denies)}, want: "403 [a] error: 0.rego:5: div: divide by zero | [b] no",
		},
		"onError audit": {
			sources: []string{policy("p", "onError: audit", fails)}, want: "allowed; audit [p] error: 0.rego:5: div: divide by zero",
		},
		"onError ignore": {sources: []string{policy("p", "onError: ignore", fails)}, want: "allowed"},
		"a constraint warns": {
			sources: []string{constraint("c", "enforcementAction: warn", alwaysViolated)}, want: "allowed; warning [c] no",
		},
		"a dry-run constraint is silent": {sources: []string{constraint("c", "enforcementAction: dryrun", alwaysViolated)}, want: "allowed"},
		"a constraint's error follows its action": {
			sources: []string{constraint("c", "enforcementAction: warn", conflict)},
			want:    "allowed; warning [c] error: 0.yaml:5: rule data.t.f produced conflicting values"},
		"a constraint for audits only": {
			sources: []string{constraint("c", "enforcementAction: scoped, "+
				"scopedEnforcementActions: [{action: deny, enforcementPoints: [{name: audit.gatekeeper.sh}]}]", alwaysViolated)},
			want: "allowed"},
		"a constraint's selectors": {
			sources: []string{
				constraint("a", "match: {labelSelector: {matchLabels: {app: web}}, "+
					"namespaceSelector: {matchLabels: {tier: prod}}, name: web-*, scope: Namespaced}", alwaysViolated),
				constraint("b", "match: {namespaceSelector: {matchLabels: {tier: dev}}}", alwaysViolated),
				constraint("c", "match: {kinds: [{apiGroups: [apps], kinds: ['*']}]}", alwaysViolated),
				constraint("d", "match: {source: Generated}", alwaysViolated)},
			want: "403 [a] no"},
		"an unknown namespace": {
			sources: []string{constraint("c", "match: {namespaceSelector: {}}", alwaysViolated)}, body: create(t, plain, "namespace", "gone"),
			want: "403 [c] error: namespaceSelector: there is no namespace gone"},
		"Gatekeeper's exclusions are for constraints": {
			sources: []string{constraint("c", "", alwaysViolated), policy("p", "", denies),
				"{apiVersion: config.gatekeeper.sh/v1alpha1, kind: Config, spec: {match: [{excludedNamespaces: [sh*], processes: [webhook]}]}}"},
			want: "403 [p] no"},
		"an ignored namespace": {sources: []string{policy("p", "", denies)}, body: create(t, plain, "namespace", "kube-system"), want: "allowed"},
		"a DELETE is filtered by its old object": {
			sources: []string{policy("p", "match: {operations: [DELETE], labels: {app: web}}", denies)},
			body:    reviewOf(t, match.Delete, nil, plain), want: "403 [p] no"},
		"a DELETE with no object at all": {
			sources: []string{policy("p", "match: {operations: [DELETE], labels: {app: web}}", denies)},
			body:    reviewOf(t, match.Delete, nil, nil), want: "allowed"},
		"a constraint judges a DELETE that was registered by hand": {
			sources: []string{constraint("c", "", alwaysViolated)}, body: reviewOf(t, match.Delete, nil, plain), want: "403 [c] no"},
		"whether or not another policy asks for it": {
			sources: []string{constraint("c", "", alwaysViolated), policy("p", "match: {operations: [DELETE]}", `warn contains "bye"`)},
			body:    reviewOf(t, match.Delete, nil, plain), want: "403 [c] no; warning [p] bye"},
		"a constraint is spared an update of a status": {
			sources: []string{constraint("c", "", alwaysViolated)}, body: statusUpdate, want: "allowed"},
		"unless it can tell one": {
			sources: []string{constraint("c", "", `violation[{"msg": "no"}] { input.review.subResource == "status" }`)},
			body:    statusUpdate, want: "403 [c] no"},
		"generateName": {
			sources: []string{policy("p", "match: {names: [web-*]}", denies)}, body: create(t, pod(t, "generateName: web-", "")),
			want: "403 [p] no"},
		"an UPDATE that removes the selected label": {
			sources: []string{policy("p", "match: {labels: {app: web}}", denies)},
			body:    reviewOf(t, match.Update, pod(t, "name: web-1", ""), plain), want: "403 [p] no"},
		"an exception": {
			sources: []string{
				policy("a", "", denies),
				constraint("c", "", alwaysViolated),
				policy("z", "", denies),
				exception("policies: [a, c*], match: {labels: {app: web}}"),
			},
			want: "403 [z] no"},
		"an exception does not outlive its label": {
			sources: []string{policy("p", "", denies), exception("policy: p, match: {labels: {app: web}}")},
			body:    reviewOf(t, match.Update, pod(t, "name: web-1", ""), plain), want: "403 [p] no"},
		"an exception covers ephemeral containers": {
			sources: []string{
				policy("p", "match: {kinds: [Pod]}", denies),
				policy("q", "match: {kinds: [Pod]}", denies),
				exception("policy: p, match: {kinds: [Pod]}"),
			},
			body: reviewOf(t, match.Update, plain, plain, "subResource", "ephemeralcontainers"), want: "403 [q] no"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := inventory.Objects(objects(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: prod}}}"))
			e := newEvaluator(t, Options{Cluster: cluster, IgnoredNamespaces: []string{"kube-*"}}, c.sources...)
			if c.body == nil {
				c.body = create(t, plain)
			}
			expect(t, "verdict", verdict(t, e, policies.Validate, c.body), c.want)
			expect(t, "verdict, from the index and the memo", verdict(t, e, policies.Validate, c.body), c.want)
		})
	}
}

func TestAnObjectThatAlreadyViolatesMayDropAFinalizer(t *testing.T) {
	e := newEvaluator(t, Options{}, "builtin:baseline")
	const privileged = "containers: [{name: app, securityContext: {privileged: true}}]"
	old := pod(t, "finalizers: [example.com/x]", privileged)
	expect(t, "create", answer(t, e, policies.Validate, create(t, old)).Allowed, false)
	expect(t, "drop", verdict(t, e, policies.Validate, reviewOf(t, match.Update, pod(t, "", privileged), old)), "allowed")
	worse := answer(t, e, policies.Validate, reviewOf(t, match.Update, pod(t, "", "hostPID: true, "+privileged), old))
	if worse.Allowed || strings.Contains(worse.Result.Message, "privileged") {
		t.Errorf("want only the new violation: %v", worse.Result)
	}
}

func TestAnExceptionExpiresEverywhereAtOnce(t *testing.T) {
	now := testTime
	e := newEvaluator(t, Options{Now: func() time.Time { return now }}, policy("p", "", denies+"\n"+labelling("a")),
		exception("policy: p, match: {}"))
	for _, inForce := range []bool{true, false} {
		plain := pod(t, "name: a", "")
		expect(t, "validate", answer(t, e, policies.Validate, create(t, plain)).Allowed, inForce)
		expect(t, "mutate", answer(t, e, policies.Mutate, create(t, plain)).Patch == nil, inForce)
		for _, stored := range []bool{false, true} {
			checked, err := e.Check(t.Context(), []fields{plain}, CheckOptions{Stored: stored})
			must.Succeed(t, err)
			expect(t, "check or scan", checked[0].Allowed && len(checked[0].Excused) == 1, inForce)
		}
		now = testTime.Add(12 * time.Hour)
	}
}

func TestPoliciesInGo(t *testing.T) {
	deny := func(code int32) func(*policies.Request) (policies.Result, error) {
		return func(*policies.Request) (policies.Result, error) {
			return policies.Result{Findings: []policies.Finding{{Message: "no", Action: policies.Deny, Code: code}}}, nil
		}
	}
	panics := func(*policies.Request) (policies.Result, error) { panic("hunter2") }
	for want, steps := range map[string][]*policies.Policy{
		"400 [a] no | [b] no":                   {inGo("a", policies.Validate, "", deny(0)), inGo("b", policies.Validate, "", deny(409))},
		"409 [a] error: it panicked | [b] no":   {inGo("a", policies.Validate, "", panics), inGo("b", policies.Validate, "", deny(409))},
		"allowed; audit [a] error: it panicked": {inGo("a", policies.Validate, policies.AuditError, panics)},
		"allowed": {
			inGo("excused", policies.Validate, "", deny(0)), inGo("other phase", policies.Mutate, "", deny(0)),
		},
	} {
		e := newEvaluator(t, Options{Capabilities: steps}, exception("policy: excused, match: {}"))
		expect(t, "verdict", verdict(t, e, policies.Validate, create(t, pod(t, "", ""))), want)
	}

	impossible := inGo("a", policies.Validate, "", deny(0))
	impossible.Rules = match.Rules{{Operations: []string{"PATCH"}}}
	_, err := New(Options{Capabilities: []*policies.Policy{impossible}})
	expect(t, "an impossible binding", fmt.Sprint(err), `a: operations: "PATCH" is not CREATE, UPDATE, DELETE, CONNECT or *`)
}

func TestADryRunHasTheSameVerdictAndCapabilitiesAreTold(t *testing.T) {
	tell := inGo("go", policies.Validate, "", func(r *policies.Request) (policies.Result, error) {
		warning := policies.Finding{Message: fmt.Sprint(r.DryRun, " ", r.UserInfo().Username), Action: policies.Warn}
		return policies.Result{Findings: []policies.Finding{warning}}, nil
	})
	e := newEvaluator(t, Options{Capabilities: []*policies.Policy{tell}}, policy("p", "", denies))
	for _, dryRun := range []bool{false, true} {
		body := create(t, pod(t, "", ""), "dryRun", dryRun, "userInfo", fields{"username": "me"})
		expect(t, "verdict", verdict(t, e, policies.Validate, body), fmt.Sprint("403 [p] no; warning [go] ", dryRun, " me"))
	}
}

func TestHooksSurroundTheChain(t *testing.T) {
	var seen []string
	e := newEvaluator(t, Options{
		Before: func(_ context.Context, r *policies.Request) error {
			return map[string]error{"bad": errors.New("stop")}[r.Name]
		},
		After: func(_ context.Context, r *policies.Request, d *Decision) { seen = append(seen, r.Name+" "+d.Verdict()) },
	}, policy("p", "", `warn contains "hm"`))
	expect(t, "good", verdict(t, e, policies.Validate, create(t, pod(t, "name: good", ""))), "allowed; warning [p] hm")
	expect(t, "bad", verdict(t, e, policies.Validate, create(t, pod(t, "name: bad", ""))), "500 [before] error: stop")
	expect(t, "after", fmt.Sprint(seen), "[good warned bad denied]")
}

func TestDebugLogsSayWhyABindingWasSkipped(t *testing.T) {
	var log bytes.Buffer
	e := newEvaluator(t, Options{Log: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))},
		policy("a", "match: {kinds: [Job]}", denies), policy("b", "match: {namespaces: [other]}", denies), policy("c", "", denies))
	answer(t, e, policies.Validate, create(t, pod(t, "", "")))
	for text, want := range map[string]bool{"policy=a because=kinds": true, "policy=b because=namespaces": true, "policy=c": false} {
		expect(t, text, strings.Contains(log.String(), text), want)
	}
}

func TestAWebhookCallNeedsAVersionAndAUID(t *testing.T) {
	e := newEvaluator(t, Options{})
	for _, body := range []string{`{"request": {"uid": "1"}}`, `{"apiVersion": "admission.k8s.io/v1", "request": {}}`, `{`} {
		_, err := e.Answer(t.Context(), policies.Validate, []byte(body))
		expect(t, body, fault.KindOf(err), fault.Invalid)
	}
}
