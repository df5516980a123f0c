package load

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
)

const (
	quietPolicy = "package quiet\ndeny contains \"no\" if input.request.object.kind == \"Nothing\""
	jsPolicy    = "{apiVersion: policy.jspolicy.com/v1beta1, kind: JsPolicy, metadata: {name: js}}"
)

// ownerPolicy is a template and a constraint of it, with further members for the target and for the constraint's spec.
func ownerPolicy(condition, target, spec string) string {
	return fmt.Sprintf(`apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: owner}
spec:
  crd: {spec: {names: {kind: Owner}, validation: {legacySchema: true}}}
  targets:
  - {target: admission.k8s.gatekeeper.sh, rego: %q, %s}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Owner
metadata: {name: owner}
spec: {%s}
`, "package owner\nviolation[{\"msg\": \"no\"}] { "+condition+"\n}", target, spec)
}

func TestNothingInASourceIsPassedOverInSilence(t *testing.T) {
	t.Parallel()
	object := func(apiVersion, kind, more string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: x}, %s}", apiVersion, kind, more)
	}
	excusing := func(names, more string) string {
		return object("postern.dev/v1", "Exception", "spec: {match: {}, reason: r, expires: 2999-01-01, policies: "+names+"}, "+more)
	}
	config := func(spec string) string { return object("config.gatekeeper.sh/v1alpha1", "Config", "spec: "+spec) }
	const onDelete = `input.review.operation == "DELETE"`

	for name, c := range map[string]struct{ text, want string }{
		"jsPolicy's":               {"\n\n" + jsPolicy, "a.yaml:3: not enforced: JsPolicy js: it is a policy of jsPolicy"},
		"Kubewarden's":             {object("policies.kubewarden.io/v1", "ClusterAdmissionPolicy", ""), "a policy of Kubewarden"},
		"one in a list":            {"{apiVersion: v1, kind: List, items: [" + jsPolicy + "]}", "not enforced: JsPolicy js"},
		"a removed kind":           {object("policy/v1beta1", "PodSecurityPolicy", ""), "a policy of the apiserver"},
		"a misspelt group":         {object("constraints.gatekeeper.io/v1", "Owner", ""), "not enforced: Owner x"},
		"no apiVersion":            {"{kind: ConstraintTemplate}", `not enforced: ConstraintTemplate: Postern does not read this kind`},
		"an exception in no group": {object("v1", "Exception", ""), `with the apiVersion "v1"`},
		"Rego in a ConfigMap":      {object("v1", "ConfigMap", "data: {p.rego: package p}"), "not enforced: ConfigMap x: it holds Rego"},

		"a ConfigMap of the source's own Rego": {object("v1", "ConfigMap", fmt.Sprintf("data: {p.rego: %q}", quietPolicy)), ""},
		"another project's ClusterPolicy":      {object("nvidia.com/v1", "ClusterPolicy", ""), ""},
		"a NetworkPolicy":                      {object("networking.k8s.io/v1", "NetworkPolicy", ""), ""},
		"Kubewarden's server":                  {object("policies.kubewarden.io/v1", "PolicyServer", ""), ""},

		"a template's field":   {ownerPolicy("true", "operation: [X]", ""), "a.yaml:7: not enforced: ConstraintTemplate owner: unknown field"},
		"a Config's field":     {config("{match: [{excludedNamespace: [a]}]}"), `unknown field spec.match[0].excludedNamespace; did you`},
		"a Config's process":   {config("{match: [{processes: [webhooks]}]}"), "not enforced: Config x: the process webhooks"},
		"an exception's field": {excusing("[quiet]", "containers: [a]"), "not enforced: Exception x: unknown field containers"},

		"a template that needs DELETE": {ownerPolicy(onDelete, "", ""), "a.yaml:7: warning: ConstraintTemplate owner tests for DELETE"},
		"parameters that need it": {
			ownerPolicy("input.review.operation == input.parameters.on", "", "parameters: {\"on\": DELETE}"), "tests for DELETE",
		},
		"one that lists it":    {ownerPolicy(onDelete, "operations: [DELETE]", ""), ""},
		"one that skips it":    {ownerPolicy(`input.review.operation != "DELETE"`, "", ""), ""},
		"one that mentions it": {ownerPolicy(`input.review.operation == "UPDATE" # not "DELETE"`, "", ""), ""},

		"an exception to nothing": {excusing("[quiet, loud]", ""), "1: warning: Exception x: no policy that is loaded with it is named loud"},
		"an exception by a glob":  {excusing("[qu*]", ""), ""},
	} {
		t.Run(name, func(t *testing.T) {
			notices := mustCompile(t, map[string]string{"quiet.rego": quietPolicy, "a.yaml": c.text}).Notices
			if len(notices) != min(len(c.want), 1) || !strings.Contains(fmt.Sprint(notices), c.want) {
				t.Errorf("got %v, want %q", notices, c.want)
			}
		})
	}
}

func TestSettingsAnswerTheWarnings(t *testing.T) {
	t.Parallel()
	parsed := must.Get(Parse(".", asFiles(map[string]string{
		"owner.yaml": ownerPolicy(`input.review.operation == "DELETE"`, "", ""),
		"exception.yaml": `{apiVersion: postern.dev/v1, kind: Exception, metadata: {name: e},
  spec: {policy: in-go, match: {}, reason: r, expires: 2999-01-01}}`,
	})))(t)
	settings := policies.Settings{Capabilities: []string{"in-go"}, ConstraintOperations: []string{"CREATE", "DELETE"}}
	set := must.Get(Compile(settings, parsed))(t)
	if operations := fmt.Sprint(set.Policies[0].Rules[0].Operations); len(set.Notices) > 0 || operations != "[CREATE DELETE]" {
		t.Errorf("the constraint judges %s, with the notices %v", operations, set.Notices)
	}
}

func writeTree(t *testing.T, dir string, texts map[string]string) string {
	t.Helper()
	for name, text := range texts {
		must.Succeed(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must.Succeed(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func TestALoaderServesTheRestAndIsDegradedUntilItIsMended(t *testing.T) {
	t.Parallel()
	dir := writeTree(t, t.TempDir(), map[string]string{"a/quiet.rego": quietPolicy, "b/js.yaml": jsPolicy})
	var log bytes.Buffer
	options := Options{Sources: []string{dir + "/a", dir + "/b"}, Log: slog.New(slog.NewTextHandler(&log, nil))}
	loader := must.Get(New(t.Context(), options))(t)
	wantError(t, loader.Err(), "not enforced: "+dir+"/b/js.yaml:1;")

	writeTree(t, dir, map[string]string{"a/second.rego": "package second\ndeny contains \"no\""})
	must.Succeed(t, loader.Reload(t.Context()))
	if serving := len(loader.Current(t.Context()).Policies); serving != 2 || strings.Count(log.String(), "JsPolicy js") != 1 {
		t.Errorf("%d policies serve, and the log should name the other once:\n%s", serving, &log)
	}

	writeTree(t, dir, map[string]string{"b/js.yaml": "{apiVersion: v1, kind: Service, metadata: {name: s}}"})
	wantError(t, loader.Reload(t.Context()), "/b: it holds no Rego")
	writeTree(t, dir, map[string]string{"b/lib.rego": "package lib"})
	must.Succeed(t, loader.Reload(t.Context()))
	must.Succeed(t, loader.Err())
}

func TestAFolderWithAKustomizationIsBuilt(t *testing.T) {
	t.Parallel()
	dir := writeTree(t, t.TempDir(), map[string]string{
		"base/kustomization.yaml": "resources: [owner.yaml]",
		"base/owner.yaml":         ownerPolicy("true", "", "enforcementAction: dryrun"),
		"base/stray.rego":         quietPolicy,
		"overlays/prod/Kustomization": "resources: [../../base]\npatches: [{path: deny.yaml}]\n" +
			"secretGenerator: [{name: s, envs: [secret.env]}]",
		"overlays/prod/deny.yaml": "{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Owner, metadata: {name: owner}, " +
			"spec: {enforcementAction: deny}}",
		"overlays/prod/secret.env":     "password=hunter2",
		"overlays/prod/forgotten.yaml": jsPolicy,
	})
	overlay := dir + "/overlays/prod"
	describe := func(set *policies.Set) string {
		return strings.ReplaceAll(fmt.Sprint(len(set.Policies), " ", set.Policies[0].Action, " ", set.Policies[0].File), dir, "")
	}

	loader := must.Get(New(t.Context(), Options{Sources: []string{overlay}}))(t)
	set := loader.Current(t.Context())
	if got := describe(set); got != "1 deny /base/owner.yaml" || set.Policies[0].Line != 9 {
		t.Errorf("got %s, on line %d", got, set.Policies[0].Line)
	}
	if len(set.Notices) != 1 || !strings.HasSuffix(set.Notices[0].String(), "are not loaded: "+overlay+"/forgotten.yaml") {
		t.Errorf("the notices are %v", set.Notices)
	}

	packed, _, err := Build(overlay, must.Get(bundle.ReadLocal(overlay))(t), bundle.PackOptions{})
	must.Succeed(t, err)
	files := must.Get(bundle.ReadArchive(packed.Archive))(t)
	unpacked := must.Get(Compile(policies.Settings{}, must.Get(Parse(".", files))(t)))(t)
	if got := describe(unpacked); got != "1 deny kustomized.json" || bytes.Contains(files["kustomized.json"], []byte("Secret")) {
		t.Errorf("the bundle gives %s, of %s", got, files)
	}

	writeTree(t, dir, map[string]string{"base/kustomization.yaml": "resources: [gone.yaml]"})
	wantError(t, loader.Reload(t.Context()), `base/kustomization.yaml:1: resources[0]: "gone.yaml": no such file`)
}

func TestAKustomizationMayHaveAPatchOnOneLine(t *testing.T) {
	t.Parallel()
	set := mustCompile(t, map[string]string{
		"owner.yaml": ownerPolicy("true", "", "enforcementAction: dryrun"),
		"kustomization.yaml": `resources: [owner.yaml]
patches: [{target: {kind: Owner}, patch: "[{op: replace, path: /spec/enforcementAction, value: deny}]"}]`,
	})
	if action := set.Policies[0].Action; action != policies.Deny {
		t.Errorf("the constraint's action is %s", action)
	}
}

func TestABundleKeepsTheObjectsThatItsPoliciesUseAndNoOthers(t *testing.T) {
	t.Parallel()
	const policy = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: p}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations: [{expression: "params.data.open == 'yes'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: p}
spec: {policyName: p, validationActions: [Deny], paramRef: {name: limits, namespace: shop, parameterNotFoundAction: Deny}}
`
	const others = `{apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: shop}, data: {open: "yes"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: hunter2}}`

	packed, _, err := Build(".", asFiles(map[string]string{"p.yaml": policy, "others.yaml": others}), bundle.PackOptions{})
	must.Succeed(t, err)
	kept := string(must.Get(bundle.ReadArchive(packed.Archive))(t)["others.yaml"])
	if !strings.Contains(kept, "limits") || strings.Contains(kept, "hunter2") {
		t.Errorf("it keeps %s", kept)
	}

	// Parameters may also be all that a source holds.
	source := func(name, text string) *bundle.Bundle {
		return must.Get(Parse(name, asFiles(map[string]string{"a.yaml": text})))(t)
	}
	must.Get(Compile(policies.Settings{}, source("policies", policy), source("parameters", others)))(t)
}

func TestWhatCannotBeReadAsItWasMeantIsRefused(t *testing.T) {
	t.Parallel()
	_, err := compileFiles(map[string]string{"c.json": "// ours\n{\"kind\": \"Owner\"}"})
	wantError(t, err, "c.json:1: invalid JSON: JSON cannot have a comment")
	_, err = compileFiles(map[string]string{"policy.wasm": "\x00asm", "data.json": `{"a": 1}`})
	wantError(t, err, "policy.wasm: Postern does not run Wasm")
	mustCompile(t, map[string]string{"quiet.rego": quietPolicy, "tsconfig.json": "{\n// not a policy\n\"strict\": true}"})
}
