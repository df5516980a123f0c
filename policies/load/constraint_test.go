package load

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/gatekeeper"
)

// echoTemplate wraps one rule. The rule is on line 14.
func echoTemplate(schema, rule string) string {
	return `apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: echo}
spec:
  crd:
    spec:
      names: {kind: Echo}
      validation:
        openAPIV3Schema: ` + schema + `
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package echo
      ` + rule + "\n"
}

func echoConstraint(spec string) string {
	return "apiVersion: constraints.gatekeeper.sh/v1beta1\nkind: Echo\nmetadata: {name: c}\nspec: " + spec
}

func says(value string) string { return `violation[{"msg": sprintf("%v", [` + value + `])}] { true }` }

type fakeCluster struct {
	objects string
	err     error
}

func (fakeCluster) Metadata(context.Context, schema.GroupVersionResource, string, string) (metav1.Object, error) {
	return nil, nil
}

func (c fakeCluster) Namespace(_ context.Context, name string) (map[string]any, error) {
	if name != "shop" {
		return nil, c.err
	}
	return map[string]any{"metadata": map[string]any{"name": name}}, c.err
}

func (c fakeCluster) Inventory(context.Context, []policies.Need) (*policies.Inventory, error) {
	var objects []map[string]any
	errs := []error{c.err, yaml.Unmarshal([]byte(c.objects), &objects)}
	items := make([]*policies.Item, len(objects))
	for i, object := range objects {
		var err error
		items[i], err = policies.NewItem(object)
		errs = append(errs, err)
	}
	return new(policies.Inventory).With(items...), errors.Join(errs...)
}

func TestWhatATemplateSees(t *testing.T) {
	const schema = `{type: object, properties: {size: {type: integer, default: 3}, ` +
		`list: {type: array, items: {type: object, properties: {set: {type: boolean, default: true}}}}}}`
	cluster := fakeCluster{objects: `[{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: a, namespace: shop}}, ` +
		`{apiVersion: v1, kind: Node, metadata: {name: n1}}]`}
	for name, c := range map[string]struct {
		rule, spec, request, want string
		cluster                   policies.Cluster
	}{
		"absent parameters": {rule: says("input.parameters"), want: `{}`},
		"defaults": {
			rule: says("input.parameters"), spec: `{parameters: {size: null, list: [{}]}}`, want: `{"list": [{"set": true}], "size": 3}`,
		},
		"large numbers": {
			rule: says("input.parameters.size"), spec: `{parameters: {size: 8611686018427387905}}`, want: "8611686018427387905",
		},
		"a DELETE's object": {
			rule: says("input.review.object"), request: `{operation: DELETE, object: null, oldObject: {a: 1}}`, want: `{"a": 1}`,
		},
		"a DELETE with none": {rule: says("1"), request: `{operation: DELETE}`, want: "error: a DELETE has no oldObject"},
		"the namespace": {
			rule: says("input.review.namespaceObject.metadata.name"), request: `{namespace: shop}`, cluster: cluster, want: "shop",
		},
		"an unknown one":     {rule: says("input.review.namespaceObject"), request: `{namespace: other}`, cluster: cluster, want: "null"},
		"a built-in's error": {rule: says(`to_number("x")`), want: ""},
		"details keep apart": {rule: `violation[{"msg": "m", "details": i}] { i := [1, 2][_] }`, want: "m; m"},
		"other keys do not":  {rule: `violation[{"msg": "m", "other": i}] { i := [1, 2][_] }`, want: "m"},
		"namespaced objects": {
			rule: says(`data.inventory.namespace.shop["networking.k8s.io/v1"].Ingress[_].metadata.name`), cluster: cluster, want: "a",
		},
		"cluster objects": {rule: says(`data.inventory.cluster.v1.Node[_].metadata.name`), cluster: cluster, want: "n1"},
		"a failed inventory": {
			rule:    `violation[{"msg": "m"}] { not data.inventory.cluster.v1.Node.n1 }`,
			cluster: fakeCluster{err: errors.New("403")},
			want:    "error: read the inventory: 403",
		},
		"no cluster is error": {rule: says(`data.inventory.cluster.v1.Node[_]`), want: "error: read the inventory: no cluster is configured"},
	} {
		t.Run(name, func(t *testing.T) {
			set := mustCompile(t, map[string]string{"t.yaml": echoTemplate(schema, c.rule), "c.yaml": echoConstraint(c.spec)})
			if c.request == "" {
				c.request = "{}"
			}
			if got := denials(t, set, c.cluster, c.request); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestParametersThatTheSchemaLeavesOpen(t *testing.T) {
	const listed = "type: object, properties: {big: {type: integer, default: 8611686018427387905}, round: {type: integer, default: 2000000}}"
	template := func(schema string) string { return echoTemplate(schema, says("input.parameters")) }
	for name, text := range map[string]string{
		"an older template":    strings.Replace(template("{"+listed+"}"), ".sh/v1\n", ".sh/v1beta1\n", 1),
		"legacySchema":         template("{" + listed + "}\n        legacySchema: true"),
		"unknown fields":       template("{x-kubernetes-preserve-unknown-fields: true, " + listed + "}"),
		"additionalProperties": template("{additionalProperties: {type: integer}, " + listed + "}"),
	} {
		set := mustCompile(t, map[string]string{"t.yaml": text, "c.yaml": echoConstraint("{parameters: {other: 1}}")})
		if got := denials(t, set, nil, "{}"); got != `{"big": 8611686018427387905, "other": 1, "round": 2000000}` {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestACollectionMayBeChosenWhileEvaluating(t *testing.T) {
	set := mustCompile(t, map[string]string{"p.rego": `# METADATA
# custom: {inventory: [v1/Node]}
package p
deny contains name if data.kubernetes[input.request.resource.resource][name]`})
	cluster := fakeCluster{objects: `[{apiVersion: v1, kind: Node, metadata: {name: n1}}]`}
	if got := denials(t, set, cluster, `{resource: {resource: nodes}}`); got != "n1" {
		t.Errorf("got %q", got)
	}
}

func TestInventoryIsNeverRemembered(t *testing.T) {
	set := mustCompile(t, map[string]string{"p.rego": `package kubernetes.admission
import data.kubernetes.ingresses
owner(namespace) := name if ingresses[namespace][name]
deny contains owner("shop")`})
	if got := fmt.Sprint(set.Policies[0].Inventory); got != "[networking.k8s.io/v1/Ingress]" {
		t.Errorf("it needs %s", got)
	}
	for _, name := range []string{"a", "b"} {
		cluster := fakeCluster{objects: `[{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: shop, name: ` + name + `}}]`}
		if got := denials(t, set, cluster, `{}`); got != name {
			t.Errorf("got %q, want %q", got, name)
		}
	}
}

func TestNeedsComeFromTheAnnotationOrTheConfig(t *testing.T) {
	template := echoTemplate("{}", says("data.inventory.cluster[_][_]"))
	const requires = `metadata.gatekeeper.sh/requires-sync-data: '"[[{"groups": ["a", "b"], "versions": ["v1"], "kinds": ["K"]}]]"'`
	annotated := strings.Replace(template, "{name: echo}", "{name: echo, annotations: {"+requires+"}}", 1)
	synced := template + "---\n" +
		"{apiVersion: config.gatekeeper.sh/v1alpha1, kind: Config, spec: {sync: {syncOnly: [{group: '', version: v1, kind: Pod}]}}}"
	for text, want := range map[string]string{annotated: "[a/v1/K or b/v1/K]", synced: "[v1/Pod]"} {
		got := fmt.Sprint(mustCompile(t, map[string]string{"t.yaml": text, "c.yaml": echoConstraint("{}")}).Policies[0].Inventory)
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestWhatGatekeeperInputIsRefused(t *testing.T) {
	good := echoTemplate(`{type: object, properties: {size: {type: integer}, tag: {type: string, pattern: "^v"}}}`, says("1"))
	beforeRego, _, _ := strings.Cut(good, "    rego:")
	for name, c := range map[string]struct {
		template, constraint, want string
		constraintsFault           bool
	}{
		"bad Rego":     {template: echoTemplate("{}", `violation[x] { true }`), want: "t.yaml:14: var x is unsafe"},
		"no violation": {template: echoTemplate("{}", `deny[1] { true }`), want: "defines no violation"},
		"no code": {
			template: beforeRego + "    code: [{engine: Lua, source: {}}]",
			want:     "ConstraintTemplate echo: it has no code for the engine Rego or K8sNativeValidation",
		},
		"other data": {template: echoTemplate("{}", says(`data.secrets.a`)), want: "reads data.secrets.a"},
		"another kind": {
			template: "{apiVersion: mutations.gatekeeper.sh/v1, kind: Replace, metadata: {name: m}}",
			want:     "t.yaml:1: Replace m is not supported",
		},
		"two templates":   {template: good + "---\n" + good, want: "t.yaml:16: the template of Echo is already at t.yaml:1"},
		"two constraints": {template: good + "---\n" + echoConstraint("{}"), constraint: "{}", want: "Echo c is already at c.yaml:1"},
		"no template":     {constraint: "{}", want: "c.yaml:1: Echo c: no ConstraintTemplate defines its kind", constraintsFault: true},
		"a wrong type": {
			template: good, constraint: "{parameters: {size: big}}", want: "parameters.size: Invalid type", constraintsFault: true,
		},
		"a wrong pattern": {
			template: good, constraint: "{parameters: {tag: latest}}", want: "parameters.tag: Does not match pattern", constraintsFault: true,
		},
		"a misspelt match": {
			template: good, constraint: "{match: {namespace: [a]}}", want: `unknown field "match.namespace"`, constraintsFault: true,
		},
		"a misspelt name":  {template: good, constraint: "{parameters: {sise: 1}}", want: "sise is not allowed", constraintsFault: true},
		"outside the spec": {template: good, constraint: "{}\nparameters: {size: 1}", want: `unknown field "parameters"`, constraintsFault: true},
		"no version": {
			template: "{apiVersion: constraints.gatekeeper.sh, kind: Echo}", want: `t.yaml:1: apiVersion "constraints.gatekeeper.sh" is not`,
		},
		"a bad action": {
			template:         good,
			constraint:       "{enforcementAction: audit}",
			want:             `"audit" is not deny, warn, dryrun or scoped`,
			constraintsFault: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{"t.yaml": c.template}
			if c.constraint != "" {
				files["c.yaml"] = echoConstraint(c.constraint)
			}
			_, err := compileFiles(files)
			wantError(t, err, c.want)
			if errors.As(err, new(gatekeeper.ConstraintError)) != c.constraintsFault {
				t.Errorf("the constraint's fault: want %v", c.constraintsFault)
			}
		})
	}
}

func TestATemplateMayBeRegoV1WithLibraries(t *testing.T) {
	beforeRego, _, _ := strings.Cut(echoTemplate("{}", ""), "    rego:")
	set := mustCompile(t, map[string]string{"c.yaml": echoConstraint("{}"), "t.yaml": beforeRego + `    code:
    - {engine: K8sNativeValidation, source: {}}
    - engine: Rego
      source:
        version: v1
        rego: "package echo\nviolation contains {\"msg\": data.lib.words.hello}"
        libs: ["package lib.words\nhello := \"hello\" if true"]`})
	if got := denials(t, set, nil, `{}`); got != "hello" {
		t.Errorf("got %q", got)
	}
}
