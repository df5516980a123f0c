package kyverno_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/load"
)

const onPods = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}`

// policy writes an object of policies.kyverno.io that matches Pods. Its spec starts on line 6.
func policy(kind string, spec ...string) string {
	return "apiVersion: policies.kyverno.io/v1\nkind: " + kind + "\nmetadata: {name: p, namespace: shop}\nspec:\n  " + onPods +
		"\n  " + strings.Join(spec, "\n  ") + "\n"
}

func validating(expression string, spec ...string) string {
	return policy("ValidatingPolicy", append([]string{`validations: [{expression: "` + expression + `", message: refused}]`}, spec...)...)
}

// clusterPolicy has its spec from line 5.
func clusterPolicy(spec ...string) string {
	return "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: p}\nspec:\n  " + strings.Join(spec, "\n  ") + "\n"
}

func refusing(match string) string {
	return `rules: [{name: r, match: ` + match + `, validate: {cel: {expressions: [{expression: "false", message: refused}]}}}]`
}

const anyPod = "{resources: {kinds: [Pod]}}"

func compile(t *testing.T, text string) (*policies.Set, error) {
	t.Helper()
	return load.CompileContent(load.Sort(must.Get(document.Parse("p.yaml", []byte(text)))(t)), policies.Settings{})
}

func evaluator(t *testing.T, text string, point policies.Point) *admission.Evaluator {
	t.Helper()
	var objects []map[string]any
	for _, doc := range must.Get(document.Parse("cluster.yaml", []byte(cluster)))(t) {
		objects = append(objects, doc.Object().Object)
	}
	set := must.Get(compile(t, text))(t)
	must.Succeed(t, set.Notices.Err())
	return must.Get(admission.New(admission.Options{
		Policies: admission.Fixed(set), Point: point, Cluster: inventory.Objects(objects),
		Now: func() time.Time { return time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC) },
	}))(t)
}

const cluster = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: prod}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop, labels: {use: limits}}, data: {max: "1"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: shop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: bank}}
---
{apiVersion: example.com/v1, kind: HTTPProxy, metadata: {name: web, namespace: shop}, spec: {port: 80}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: dev, namespace: shop},
 roleRef: {kind: Role, name: dev}, subjects: [{kind: Group, name: developers}]}
`

const (
	createPod = `operation: CREATE, namespace: shop, name: web, userInfo: {username: jo, groups: [developers]},
  kind: {version: v1, kind: Pod}, resource: {version: v1, resource: pods},
  object: {apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}}`
	execPod = `operation: CONNECT, namespace: shop, name: web, subResource: exec,
  kind: {version: v1, kind: PodExecOptions}, resource: {version: v1, resource: pods}, object: {apiVersion: v1, kind: PodExecOptions}`
)

func TestPoliciesActAtAdmissionAsInKyverno(t *testing.T) {
	t.Parallel()
	const enforce = "validationFailureAction: Enforce"
	namespaced := func(expression string) string {
		return strings.Replace(validating(expression), "ValidatingPolicy", "NamespacedValidatingPolicy", 1)
	}
	for _, test := range []struct{ name, policy, request, want string }{
		{"the default action denies", validating("false"), createPod, "deny [p] refused"},
		{"Warn outweighs Audit", validating("false", "validationActions: [Audit, Warn]"), createPod, "warn [p] refused"},
		{"an error takes the action", validating("object.x == 1", "validationActions: [Audit]"), createPod, "audit [p] error"},
		{"admission can be turned off", validating("false", "evaluation: {admission: {enabled: false}}"), createPod, ""},
		{"the clock is the request's", validating("time.now().getFullYear() != 2031"), createPod, "deny [p] refused"},
		{"List selects by labels", validating("size(resource.List('v1', 'configmaps', '', {'use': 'limits'}).items) == 1"), createPod, ""},
		{"a list's items are objects", validating("(resource.List('v1', 'configmaps', 'shop', {'use': 'limits'}).items + []) == " +
			"resource.List('v1', 'configmaps', '').items.filter(c, c == resource.Get('v1', 'configmaps', 'shop', 'a'))"), createPod, ""},
		{"List reads every namespace", validating("size(resource.List('v1', 'configmaps', '').items) == 3"), createPod, ""},
		{"Get takes a GVR", validating("resource.Get(resource.ToGVR('v1', 'ConfigMap'), 'shop', 'a').data.max == '1'"), createPod, ""},
		{"Get reads a custom kind", validating("resource.Get('example.com/v1', 'httpproxies', 'shop', 'web').spec.port == 80"), createPod, ""},
		{"a missing object is an error", validating("has(resource.Get('v1', 'configmaps', 'shop', 'z').data)"), createPod, `"z" not found`},
		{"no registry is called unasked", validating("has(image.GetMetadata('web').config)"), createPod, "lists no registry"},
		{"a namespaced policy reads its own", namespaced("size(resource.List('v1', 'configmaps').items) != 2"), createPod, "[shop/p] refused"},
		{"a namespaced policy judges its own", namespaced("false"), strings.ReplaceAll(createPod, "shop", "bank"), ""},

		{"a rule audits by default", clusterPolicy(refusing(anyPod)), createPod, "audit [p] refused"},
		{"emitWarning warns", clusterPolicy(refusing(anyPod), "emitWarning: true"), createPod, "warn [p] refused"},
		{"an override enforces", clusterPolicy(refusing(anyPod),
			"validationFailureActionOverrides: [{action: Enforce, namespaceSelector: {matchLabels: {tier: prod}}}]"), createPod, "deny"},
		{"an override relaxes", clusterPolicy(refusing(anyPod), enforce,
			`validationFailureActionOverrides: [{action: Audit, namespaces: ["sh*"]}]`), createPod, "audit"},
		{"a role matches", clusterPolicy(refusing(`{resources: {kinds: [Pod]}, roles: ["shop:dev"]}`), enforce), createPod, "deny"},
		{"another role does not", clusterPolicy(refusing(`{resources: {kinds: [Pod]}, roles: ["bank:dev"]}`), enforce), createPod, ""},
		{"a subresource is named by its parent", clusterPolicy(refusing("{resources: {kinds: [Pod/exec]}}"), enforce), execPod, "deny"},
		{"a kind is not its subresources", clusterPolicy(refusing(anyPod), enforce), execPod, ""},
		{"parameters come from the cluster", clusterPolicy(`rules: [{name: r, match: ` + anyPod + `, validate: {cel: {
      paramKind: {apiVersion: v1, kind: ConfigMap}, paramRef: {name: a},
      expressions: [{expression: "false", messageExpression: "'max ' + params.data.max"}]}}}]`), createPod, "max 1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			review := must.Get(yaml.YAMLToJSON([]byte("request: {uid: u, " + test.request + "}")))(t)
			decision := must.Get(evaluator(t, test.policy, policies.AtAdmission).Validate(t.Context(), review))(t)
			var lines strings.Builder
			for _, finding := range decision.Findings {
				fmt.Fprintln(&lines, finding.Action, finding)
			}
			got := lines.String()
			if !strings.Contains(got, test.want) || test.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestWhatIsNotEnforcedIsNamedWithItsLine(t *testing.T) {
	t.Parallel()
	rule := func(part string) string { return clusterPolicy("rules:", "- name: r", "  match: "+anyPod, "  "+part) }
	for text, want := range map[string]string{
		rule("validate: {pattern: {spec: {}}}"):                                   "8: not enforced: ClusterPolicy p: rule r: validate.pattern",
		rule("validate: {deny: {}}"):                                              "rule r: validate.deny is JMESPath",
		rule("generate: {kind: Secret}"):                                          "rule r: generate",
		rule("verifyImages: [{}]"):                                                "rule r: verifyImages is image verification",
		rule("mutate: {patchStrategicMerge: {a: b}}"):                             "rule r: mutate",
		policy("ImageValidatingPolicy"):                                           "p: Postern does not do image verification",
		policy("DeletingPolicy"):                                                  "does not clean up",
		validating("http.Get('https://example.invalid').ok"):                      "it calls http.Get",
		validating("globalContext.Get('a', '') == 1"):                             "it calls globalContext.Get",
		validating("has(resource.Get('v1', object.kind, 'a', 'b').data)"):         "must name its apiVersion and resource in quotes",
		validating("true", "evaluation: {mode: JSON}"):                            "p.yaml:7: not enforced",
		validating("true", "matchCondition: []"):                                  "unknown field spec.matchCondition",
		policy("MutatingPolicy", "evaluation: {mutateExisting: {enabled: true}}"): "mutateExisting",
	} {
		set := must.Get(compile(t, text))(t)
		if got := fmt.Sprint(set.Notices.Err()); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestABrokenPolicyIsALoadErrorWithItsPlace(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		validating("1 + nothing > 2"):                          "p.yaml:6:35: ValidatingPolicy p: spec.validations[0].expression: undeclared",
		validating("true", "validationActions: [Enforce]"):     `"Enforce" is not Deny, Warn or Audit`,
		validating("true") + "---\n" + validating("false"):     "already defined at p.yaml:1",
		clusterPolicy(refusing("{resources: {kinds: [a/]}}")):  `"a/" is not a kind`,
		clusterPolicy(refusing("{resources: {kinds: [pod]}}")): "did you mean Pod?",
		clusterPolicy(refusing("{}")):                          "a rule needs a match",
	} {
		if _, err := compile(t, text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWebhookRulesAndRightsCoverWorkloadsAndReads(t *testing.T) {
	t.Parallel()
	const reads = "has(resource.Get('v1', 'configmaps', 'a', 'b').data)"
	for text, want := range map[string]string{
		validating(reads, "autogen: {podControllers: {controllers: [jobs]}}"):                     "[pods] [jobs] [v1/ConfigMap]",
		clusterPolicy(refusing("{resources: {kinds: [Ingress, Service], operations: [CREATE]}}")): "[ingresses services] []",
	} {
		binding := evaluator(t, text, policies.AtAdmission).Bindings(t.Context())
		var got []string
		for _, rule := range webhook.For(binding, policies.Validate).Rules {
			got = append(got, fmt.Sprint(rule.Resources))
		}
		if diff := cmp.Diff(want, strings.Join(got, " ")+" "+fmt.Sprint(binding[0].Inventory)); diff != "" {
			t.Error(diff)
		}
	}
}
