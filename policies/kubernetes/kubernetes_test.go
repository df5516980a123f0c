package kubernetes_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/load"
)

const (
	onConfigMaps = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}`
	never        = `validations: [{expression: "false", message: never}]`
	deny         = "validationActions: [Deny]"
)

// manifest has the first line of its spec on line 6.
func manifest(kind, name string, spec ...string) string {
	return fmt.Sprintf("---\napiVersion: admissionregistration.k8s.io/v1\nkind: %s\nmetadata: {name: %s}\nspec:\n  %s\n",
		kind, name, strings.Join(spec, "\n  "))
}

func policy(spec ...string) string { return manifest("ValidatingAdmissionPolicy", "rule", spec...) }

func binding(spec ...string) string {
	return manifest("ValidatingAdmissionPolicyBinding", "bound", append(spec, "policyName: rule")...)
}

func compile(text string) (*policies.Set, error) {
	parsed, err := load.Parse(".", bundle.Files{"p.yaml": []byte(text)})
	if err != nil {
		return nil, err
	}
	return load.Compile(policies.Settings{}, parsed)
}

func evaluator(t testing.TB, text string) *admission.Evaluator {
	t.Helper()
	set := must.Get(compile(text))(t)
	must.Succeed(t, set.Notices.Err())
	return must.Get(admission.New(admission.Options{Policies: admission.Fixed(set)}))(t)
}

func objects(t testing.TB, text string) (all []map[string]any) {
	t.Helper()
	for _, doc := range must.Get(document.Objects("objects.yaml", []byte(text)))(t) {
		all = append(all, doc.Object().Object)
	}
	return all
}

// check gives the findings on a ConfigMap in a namespace, a line each.
func check(t *testing.T, e *admission.Evaluator, namespace, inventory string) string {
	t.Helper()
	options := admission.CheckOptions{Namespace: namespace}
	if inventory != "" {
		options.Inventory = objects(t, inventory)
	}
	checked := must.Get(e.Check(t.Context(), objects(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"), options))(t)
	var lines []string
	for _, finding := range checked[0].Findings {
		lines = append(lines, string(finding.Action)+" "+finding.String())
	}
	return strings.Join(lines, "\n")
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestABrokenExpressionIsReportedWhereItBreaksHoweverItIsWritten(t *testing.T) {
	for position, written := range map[string]string{
		"8:25":  `true && oops`,
		"8:27":  `"\"a\" == oops"`,
		"8:28":  `'''é€'' == oops'`,
		"10:9":  "|\n      true &&\n        oops",
		"11:10": ">-\n      true\n\n      && oops",
		"9:10":  "true\n      && oops",
	} {
		text := policy(onConfigMaps, "validations:", "- expression: "+written)
		want := "p.yaml:" + position + ": ValidatingAdmissionPolicy rule: spec.validations[0].expression: undeclared reference to 'oops'"
		for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
			_, err := compile(saved)
			same(t, want, fmt.Sprint(err))
		}
	}
}

func TestWhatTheApiserverWouldRefuseIsALoadError(t *testing.T) {
	valid := policy(onConfigMaps, "paramKind: {apiVersion: v1, kind: ConfigMap}", never)
	mutation := func(text string) string {
		return manifest("MutatingAdmissionPolicy", "rule", onConfigMaps, "mutations: ["+text+"]")
	}
	for want, text := range map[string]string{
		"must evaluate to bool but got int":    policy(onConfigMaps, `validations: [{expression: "1"}]`),
		"Syntax error":                         policy(onConfigMaps, `validations: [{expression: "1 +"}]`),
		"an expression is required":            policy(onConfigMaps, `validations: [{message: x}]`),
		"undeclared reference to 'params'":     policy(onConfigMaps, `validations: [{expression: "params.x == 1"}]`),
		"undefined field 'b'":                  policy(onConfigMaps, never, `variables: [{name: a, expression: variables.b}]`),
		`already a variable "a"`:               policy(onConfigMaps, never, `variables: [{name: a, expression: "1"}, {name: a}]`),
		`"Gone" is not Unauthorized`:           policy(onConfigMaps, `validations: [{expression: "true", reason: Gone}]`),
		`"fail" is not Fail or Ignore`:         policy(onConfigMaps, never, "failurePolicy: fail"),
		"it needs resourceRules":               policy(never),
		"a rule needs apiGroups":               policy(never, "matchConstraints: {resourceRules: [{resources: [pods]}]}"),
		`"PATCH" is not CREATE`:                policy(never, strings.Replace(onConfigMaps, "CREATE", "PATCH", 1)),
		"it needs validations":                 policy(onConfigMaps),
		"expected a list":                      policy(onConfigMaps, "validations: all"),
		"is also defined at p.yaml:2":          valid + valid,
		"Deny and Warn cannot go together":     valid + binding("validationActions: [Deny, Warn]"),
		`"deny" is not Deny, Warn or Audit`:    valid + binding("validationActions: [deny]"),
		"it needs Deny, Warn or Audit":         valid + binding(),
		"it needs a name or a selector":        valid + binding(deny, "paramRef: {namespace: shop}"),
		"it must be JSONPatch, with jsonPatch": mutation("{patchType: JSONPatch}"),
		"must evaluate to Object":              mutation(`{patchType: ApplyConfiguration, applyConfiguration: {expression: "{}"}}`),
	} {
		if _, err := compile(text); err == nil || !strings.HasPrefix(err.Error(), "p.yaml:") || !strings.Contains(err.Error(), want) {
			t.Errorf("want a position and %q, got %v", want, err)
		}
	}
}

func TestWhatJudgesNothingIsNamed(t *testing.T) {
	unbound, orphan, misspelt := policy(onConfigMaps, never), binding(deny), binding("matchResource: {}", deny)
	for text, want := range map[string]string{
		unbound: "p.yaml:2: warning: ValidatingAdmissionPolicy rule: it has no ValidatingAdmissionPolicyBinding, so it judges nothing",
		orphan:  `p.yaml:7: not enforced: ValidatingAdmissionPolicyBinding bound: there is no ValidatingAdmissionPolicy "rule"`,

		misspelt + unbound: "p.yaml:6: not enforced: ValidatingAdmissionPolicyBinding bound: " +
			`unknown field spec.matchResource; did you mean "matchResources"?`,
	} {
		same(t, "["+want+"]", fmt.Sprint(must.Get(compile(text))(t).Notices))
	}
}

func TestParametersComeFromTheSourceIfItHasThemAndElseFromTheCluster(t *testing.T) {
	rule := policy(onConfigMaps, "paramKind: {apiVersion: example.com/v1, kind: Limit}",
		`validations: [{expression: "false", messageExpression: "string(params.size + 1)"}]`) + binding(deny, "paramRef: {name: limit}")
	limit := func(metadata string, size int) string {
		return fmt.Sprintf("---\n{apiVersion: example.com/v1, kind: Limit, metadata: {%s}, size: %d}\n", metadata, size)
	}
	const missing = "deny [rule] error: failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction"

	inCluster := evaluator(t, rule+limit("name: other", 0))
	same(t, "deny [rule] 10", check(t, inCluster, "shop", limit("name: limit, namespace: shop", 9)))
	same(t, missing, check(t, inCluster, "shop", limit("name: limit, namespace: bank", 9)))
	same(t, "[example.com/v1/Limit]", fmt.Sprint(admission.Reads(inCluster.Bindings(t.Context()))))

	clusterScoped := evaluator(t, rule+`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: limits.example.com},
 spec: {group: example.com, scope: Cluster, names: {kind: Limit, plural: limits}, versions: [{name: v1, served: true, storage: true}]}}`)
	same(t, "deny [rule] 10", check(t, clusterScoped, "shop", limit("name: limit, namespace: bank", 9)))

	inSource := evaluator(t, rule+limit("name: limit", 1)+limit("name: limit, namespace: bank", 2))
	same(t, "deny [rule] 2", check(t, inSource, "shop", limit("name: limit, namespace: shop", 9)))
	same(t, "deny [rule] 3", check(t, inSource, "bank", ""))
	same(t, 0, len(admission.Reads(inSource.Bindings(t.Context()))))
	same(t, 2, len(inSource.Policies(t.Context()).Used))
}

func TestAnAuthorizerThatCannotBeAskedIsAFailureAndNotARefusal(t *testing.T) {
	e := evaluator(t, policy(onConfigMaps, `validations: [{expression: "!authorizer.path('/').check('get').allowed()"}]`)+binding(deny))
	same(t, "deny [rule] error: expression '!authorizer.path('/').check('get').allowed()' resulted in error: "+
		"ask the authorizer: no cluster is configured", check(t, e, "shop", ""))
	same(t, true, e.Bindings(t.Context())[0].Authorizes)
}

func TestExpressionsShareTheApiserversBudget(t *testing.T) {
	// Each costs some 900,000, just under the limit on one expression, and is quick.
	costly := `{expression: "!variables.text.contains(variables.text + 'y')"}`
	run := func(count int) string {
		return check(t, evaluator(t, policy(onConfigMaps, `variables: [{name: text, expression: "'`+strings.Repeat("x", 9500)+`'"}]`,
			"validations: ["+strings.Repeat(costly+",", count)+"]")+binding(deny)), "shop", "")
	}
	same(t, "", run(10))
	same(t, "deny [rule] error: validation failed due to running out of cost budget, no further validation rules will be run", run(12))
}

func TestAnExceptionExcusesAPolicyByItsName(t *testing.T) {
	e := evaluator(t, policy(onConfigMaps, never)+binding(deny)+`---
{apiVersion: postern.dev/v1, kind: Exception, metadata: {name: old},
 spec: {policies: [rule], match: {namespaces: [legacy]}, reason: it is old, expires: "2999-01-01"}}`)
	same(t, "deny [rule] never", check(t, e, "shop", ""))
	same(t, "", check(t, e, "legacy", ""))
}

func TestAuditAnnotationsAndAuditedDenialsReachTheApiserver(t *testing.T) {
	e := evaluator(t, policy(onConfigMaps, never, "auditAnnotations:",
		`- {key: name, valueExpression: "string(object.metadata.name)"}`, `- {key: none, valueExpression: "null"}`,
	)+binding("validationActions: [Deny, Audit]"))
	decision := must.Get(e.Validate(t.Context(), []byte(`{"request": {"operation": "CREATE", "namespace": "shop",
		"resource": {"version": "v1", "resource": "configmaps"},
		"object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}}}`)))(t)
	response := must.Get(decision.Response())(t)
	same(t, map[string]string{"audit": "[rule] never", "annotations": `{"rule/name":"settings"}`}, response.AuditAnnotations)
	same(t, false, response.Allowed)
}

func TestTheWebhookAsksForWhatIsBoundAndFailsClosedOnlyForADenial(t *testing.T) {
	everything := `matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}]}`
	scale := "matchResources: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments/scale]}]}"
	for action, failurePolicy := range map[string]string{"Deny": "Fail", "Warn": "Ignore"} {
		e := evaluator(t, policy(everything, never)+binding("validationActions: ["+action+"]", scale))
		got := must.Get(json.Marshal(webhook.For(e.Bindings(t.Context()), policies.Validate)))(t)
		same(t, `{"failurePolicy":"`+failurePolicy+`","sideEffects":"None","rules":[{"operations":["UPDATE"],`+
			`"apiGroups":["apps"],"apiVersions":["v1"],"resources":["deployments/scale"],"scope":"*"}]}`, string(got))

		decision := must.Get(e.Validate(t.Context(), []byte(`{"request": {"operation": "UPDATE", "namespace": "shop", "subResource": "scale",
			"resource": {"group": "apps", "version": "v1", "resource": "deployments"},
			"object": {"apiVersion": "autoscaling/v1", "kind": "Scale"}}}`)))(t)
		same(t, 1, len(decision.Findings))
	}
}

func TestNoPolicyJudgesAnAccessReview(t *testing.T) {
	everything := `matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]}`
	e := evaluator(t, policy(everything, never)+binding(deny))
	checked := must.Get(e.Check(t.Context(), objects(t, `
{apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, metadata: {name: a}}
---
{apiVersion: v1, kind: Secret, metadata: {name: b}}`), admission.CheckOptions{}))(t)
	same(t, []bool{true, false}, []bool{checked[0].Allowed, checked[1].Allowed})
}
