package report_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/load"
)

const (
	registryRego = `package registry

deny contains msg if {
	some c in input.request.object.spec.containers
	print("saw", c.name)
	not trusted(c.image)
	msg := sprintf("%s is foreign", [c.name])
}

deny contains "it is on the host" if input.request.object.spec.hostNetwork == true

trusted(image) if startswith(image, "ours/")`

	setRego = `package sets

deny contains msg if problems[{"msg": msg}]

problems contains {"msg": "on the host"} if input.request.object.spec.hostNetwork

problems contains {"msg": name} if name := input.request.object.spec.containers[_].name`

	labelsTemplate = `apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: labels}
spec:
  crd: {spec: {names: {kind: Labels}, validation: {openAPIV3Schema: {type: object, properties: {label: {type: string}}}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package labels
        violation[{"msg": "no label"}] {
          print("wants", input.parameters.label)
          not input.review.object.metadata.labels[input.parameters.label]
        }
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Labels, metadata: {name: owner}, spec: {parameters: {label: owner}}}
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Labels, metadata: {name: prod}, spec: {match: {namespaces: [prod]}}}
---
{apiVersion: mutations.gatekeeper.sh/v1, kind: AssignMetadata, metadata: {name: tier},
 spec: {location: metadata.labels.tier, parameters: {assign: {value: web}}}}`

	latestPolicy = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: latest}
spec:
  matchConstraints: {resourceRules: [{apiGroups: ["", apps], apiVersions: [v1], operations: [CREATE], resources: [pods, deployments]}]}
  matchConditions: [{name: a, expression: "object.metadata.name != 'skipped'"}]
  variables: [{name: spec, expression: "object.kind == 'Pod' ? object.spec : object.spec.template.spec"}]
  validations:
    - expression: "variables.spec.containers.all(c, has(c.image) && !c.image.endsWith(':latest'))"
      messageExpression: "object.kind + '/' + object.metadata.name + ' uses latest'"
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: latest},
 spec: {policyName: latest, validationActions: [Deny]}}`

	kyvernoPolicies = `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: few}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
  validations: [{expression: "size(object.spec.containers) < 2"}]}}
---
{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: pair}, spec: {
  policyRefs: [{name: few, kind: ValidatingPolicy}], matchConditions: [{name: a, expression: "object.metadata.name == 'web'"}]}}
---
{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: prod}, spec: {rules: [
  {name: a, match: {any: [{resources: {kinds: [Pod], namespaces: [prod]}}]}, validate: {cel: {expressions: [{expression: "false"}]}}}]}}`

	twoContainers = `{containers: [{name: own, image: "ours/a:1"}, {name: other, image: "nginx:latest"}]}`
	webPod        = `{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: ` + twoContainers + `}`
)

func explain(t *testing.T, file, source, manifest string, options admission.ExplainOptions) admission.Checked {
	t.Helper()
	parsed, err := load.Parse(".", bundle.Files{file: []byte(source)})
	must.Succeed(t, err)
	set, err := load.Compile(policies.Settings{}, parsed)
	must.Succeed(t, err)
	evaluator, err := admission.New(admission.Options{Policies: admission.Fixed(set)})
	must.Succeed(t, err)
	docs, err := document.Objects("object.yaml", []byte(manifest))
	must.Succeed(t, err)

	objects := []map[string]any{docs[0].Object().Object}
	plain, err := evaluator.Check(t.Context(), objects, admission.CheckOptions{Templates: true})
	must.Succeed(t, err)
	checked, err := evaluator.Check(t.Context(), objects, admission.CheckOptions{Templates: true, Explain: &options})
	must.Succeed(t, err)
	if got, want := fmt.Sprint(checked[0].Findings, checked[0].Object), fmt.Sprint(plain[0].Findings, plain[0].Object); got != want {
		t.Errorf("explaining changed the result from %s to %s", want, got)
	}
	return checked[0]
}

var wholeContainer = regexp.MustCompile(`\{"image": "nginx:latest".*`)

func TestEveryDialectSaysWhatDecided(t *testing.T) {
	for name, test := range map[string]struct{ file, source, object, want string }{
		"Rego": {"p.rego", registryRego, webPod, `
[registry] denied
  deny: other is foreign
  true: deny contains msg  (p.rego:3)
    true: some c in input.request.object.spec.containers  (p.rego:4)
      c = {…}
    true: not trusted(c.image)  (p.rego:6)
      c.image = "nginx:latest"
      false: trusted(image)  (p.rego:12)
        false: startswith(image, "ours/")  (p.rego:12)
          image = "nginx:latest"
    true: msg := sprintf("%s is foreign", [c.name])  (p.rego:7)
      c.name = "other"
      sprintf("%s is foreign", [c.name]) = "other is foreign"
      msg = "other is foreign"
  false: deny contains "it is on the host"  (p.rego:10)
    false: input.request.object.spec.hostNetwork == true  (p.rego:10)
      input.request.object.spec.hostNetwork = undefined
  print: p.rego:5: saw own
  print: p.rego:5: saw other`},
		"Gatekeeper": {"p.yaml", labelsTemplate, webPod, `
[tier] mutated
  add /metadata/labels {"tier":"web"}
  changed: metadata.labels.tier  (p.yaml:20)
[owner] denied
  deny: no label
  true: violation[{"msg": "no label"}]  (p.yaml:10)
    true: not input.review.object.metadata.labels[input.parameters.label]  (p.yaml:12)
      input.parameters.label = "owner"
      input.review.object.metadata.labels[input.parameters.label] = undefined
  print: p.yaml:11: wants owner
did not match (namespaces): prod`},
		"an admission policy": {"p.yaml", latestPolicy, webPod, `
[latest] denied
  deny: Pod/web uses latest
  true: object.metadata.name != 'skipped'  (p.yaml:6)
    object.metadata.name = "web"
  false: variables.spec.containers.all(c, has(c.image) && !c.image.endsWith(':latest'))  (p.yaml:9)
    false: !c.image.endsWith(":latest")
      c.image = "nginx:latest"`},
		"a match condition": {"p.yaml", latestPolicy, strings.Replace(webPod, "web", "skipped", 1), `
[latest] did not match (matchConditions[0])
  false: object.metadata.name != 'skipped'  (p.yaml:6)
    object.metadata.name = "skipped"`},
		"Kyverno": {"p.yaml", kyvernoPolicies, webPod, `
[few] excused
  exception default/pair: the PolicyException at p.yaml:5
  true: object.metadata.name == 'web'  (p.yaml:6)
    object.metadata.name = "web"
did not match (namespaces): prod`},
	} {
		checked := explain(t, test.file, test.source, test.object, admission.ExplainOptions{Print: true})
		got := "\n" + strings.Join(report.ExplanationLines(checked.Explanations), "\n")
		if got = wholeContainer.ReplaceAllString(got, "{…}"); got != test.want {
			t.Errorf("%s: got%s\nwant%s", name, got, test.want)
		}
	}
}

func TestOPAsTraceComesOnlyOnRequest(t *testing.T) {
	if e := explain(t, "p.rego", registryRego, webPod, admission.ExplainOptions{}).Explanations[0]; len(e.Trace)+len(e.Printed) > 0 {
		t.Errorf("got %q and %q unasked", e.Trace, e.Printed)
	}
	e := explain(t, "p.rego", registryRego, webPod, admission.ExplainOptions{Trace: true}).Explanations[0]
	if trace := strings.Join(e.Trace, "\n"); !strings.Contains(trace, "Enter data.registry.trusted") {
		t.Errorf("got the trace %s", trace)
	}
}

func TestAnExplanationHoldsNoPartOfASecret(t *testing.T) {
	const policy = `package p
deny contains "weak" if {
	start := substring(base64.decode(input.request.object.data.key), 0, 3)
	print(start)
	start != ""
}`
	secret := `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: xyzzy-plugh}}`
	checked := explain(t, "p.rego", policy, secret, admission.ExplainOptions{Print: true, Trace: true})
	text := strings.Join(report.ExplanationLines(checked.Explanations), "\n")
	if strings.Contains(text, "xyz") || strings.Contains(text, "eHl6") || !strings.Contains(text, `true: start != ""`) {
		t.Errorf("got:\n%s", text)
	}
}

func TestAMessageThatNamesTheKindIsReportedOnce(t *testing.T) {
	deployment := `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: ` + twoContainers + `}}}`
	checked := explain(t, "p.yaml", latestPolicy, deployment, admission.ExplainOptions{})
	if got, want := fmt.Sprint(checked.Findings), "[[latest] Deployment/web uses latest]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestALookupInASetIsFollowedToTheRuleThatAddedTheMember(t *testing.T) {
	expressions := explain(t, "p.rego", setRego, webPod, admission.ExplainOptions{}).Explanations[0].Expressions
	var got []string
	for _, denial := range expressions {
		for _, rule := range denial.Because[0].Because {
			got = append(got, fmt.Sprint(rule.Line, " ", rule.Because[0].Values[0]))
		}
	}
	if want := `[7 {name "other"} 7 {name "own"}]`; fmt.Sprint(got) != want {
		t.Errorf("want %s, got %s of %+v", want, got, expressions)
	}
}
