package gatekeeper_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web},
  spec: {template: {spec: {containers: [{name: web, image: web}]}}}}`

var (
	// needsMirror denies Pods, unless useMirror has edited them.
	needsMirror = template(inCEL(`validations: [{expression: "object.spec.containers[0].image == 'm.test/web'", message: no mirror}]`)) +
		"\n---\n" + object("constraints", "T", "c", "match: {kinds: [{kinds: [Pod]}]}")
	useMirror = mutator("AssignImage", "spec.containers[name: *].image", "assignDomain: m.test")
)

func exception(policy string) string {
	return `{apiVersion: postern.dev/v1, kind: Exception, metadata: {name: x},
  spec: {policies: [` + policy + `], reason: a test, expires: 2999-01-01, match: {namespaces: [default]}}}`
}

func evaluator(t *testing.T, settings policies.Settings, documents ...string) *admission.Evaluator {
	t.Helper()
	set := must.Get(compile(settings, documents...))(t)
	return must.Get(admission.New(admission.Options{Policies: admission.Fixed(set)}))(t)
}

func check(t *testing.T, e *admission.Evaluator, manifest string) admission.Checked {
	t.Helper()
	var subject map[string]any
	must.Succeed(t, yaml.Unmarshal([]byte(manifest), &subject))
	return must.Get(e.Check(t.Context(), []map[string]any{subject}, admission.CheckOptions{Templates: true}))(t)[0]
}

func TestACheckJudgesAWorkloadsPodOnce(t *testing.T) {
	for name, test := range map[string]struct {
		documents []string
		want      string
	}{
		"by itself":       {nil, "deny [c] no mirror (spec.template)"},
		"expanded":        {[]string{expansion(toPods)}, "deny [c] [Implied by e] no mirror (spec.template)"},
		"another action":  {[]string{expansion(toPods, "enforcementAction: warn")}, "warn [c] [Implied by e] no mirror (spec.template)"},
		"mutated":         {[]string{useMirror}, ""},
		"both":            {[]string{useMirror, expansion(toPods)}, ""},
		"excused":         {[]string{expansion(toPods), exception("c")}, ""},
		"mutator excused": {[]string{useMirror, expansion(toPods), exception("m")}, "deny [c] [Implied by e] no mirror (spec.template)"},
	} {
		var got []string
		for _, finding := range check(t, evaluator(t, policies.Settings{}, append(test.documents, needsMirror)...), deployment).Findings {
			got = append(got, fmt.Sprint(finding.Action, " ", finding))
		}
		if strings.Join(got, "; ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestATemplateInCELStopsAtThePolicyTimeout(t *testing.T) {
	settings := policies.Settings{Limits: policies.Limits{Timeout: time.Nanosecond}}
	got := check(t, evaluator(t, settings, needsMirror), deployment)
	if want := "stopped at its limit of 1ns"; got.Allowed || !strings.Contains(fmt.Sprint(got.Findings), want) {
		t.Errorf("got %q, want %q", got.Findings, want)
	}
}

func TestEachMutatorIsAPolicyOfItsOwn(t *testing.T) {
	label := object("mutations", "AssignMetadata", "label", "location: metadata.labels.a, parameters: {assign: {value: b}}")
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web, image: web}]}}"
	if got := check(t, evaluator(t, policies.Settings{}, label, useMirror), pod); !slices.Equal(got.Mutators, []string{"m", "label"}) {
		t.Errorf("got the mutators %q", got.Mutators)
	}
	got := check(t, evaluator(t, policies.Settings{}, label, useMirror, exception("m")), pod)
	if !slices.Equal(got.Mutators, []string{"label"}) || len(got.Excused) != 1 {
		t.Errorf("got the mutators %q and the excuses %v", got.Mutators, got.Excused)
	}
}

func TestWebhookRulesCoverMutatorsAndExpansions(t *testing.T) {
	bindings := evaluator(t, policies.Settings{}, useMirror, expansion(toPods)).Bindings(t.Context())
	for phase, want := range map[policies.Phase]string{
		policies.Mutate: "Fail [CREATE UPDATE] [pods]", policies.Validate: "Ignore [CREATE UPDATE] [deployments]",
	} {
		settings := webhook.For(bindings, phase)
		parts := []string{string(settings.FailurePolicy)}
		for _, rule := range settings.Rules {
			parts = append(parts, fmt.Sprint(rule.Operations, rule.Resources))
		}
		if got := strings.Join(parts, " "); got != want {
			t.Errorf("%s: got %s, want %s", phase, got, want)
		}
	}
}

func TestATemplateWithBothEnginesRunsItsRegoUnlessCELIsPreferred(t *testing.T) {
	both := template(inCEL(`validations: [{expression: "false", message: CEL}]`), inRego(`msg := "Rego"`))
	for want, preferCEL := range map[string]bool{"Rego": false, "CEL": true} {
		e := evaluator(t, policies.Settings{PreferCEL: preferCEL}, both, object("constraints", "T", "c"))
		got := check(t, e, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}").Findings
		if len(got) != 1 || got[0].Message != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
