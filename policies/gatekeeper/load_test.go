package gatekeeper_test

import (
	"fmt"
	"strings"
	"testing"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/load"
)

const pods = `applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]`

func compile(settings policies.Settings, documents ...string) (*policies.Set, error) {
	parsed, err := load.Parse(".", bundle.Files{"p.yaml": []byte(strings.Join(documents, "\n---\n"))})
	if err != nil {
		return nil, err
	}
	return load.Compile(settings, parsed)
}

func object(group, kind, name string, spec ...string) string {
	return fmt.Sprintf("{apiVersion: %s.gatekeeper.sh/v1, kind: %s, metadata: {name: %s}, spec: {%s}}",
		group, kind, name, strings.Join(spec, ", "))
}

// mutator applies to Pods, and is named m.
func mutator(kind, location, parameters string, spec ...string) string {
	if kind != "AssignMetadata" && len(spec) == 0 {
		spec = []string{pods}
	}
	return object("mutations", kind, "m", append(spec, fmt.Sprintf("location: %q, parameters: {%s}", location, parameters))...)
}

func expansion(spec ...string) string {
	return object("expansion", "ExpansionTemplate", "e", append(spec, "applyTo: [{groups: [apps], versions: [v1], kinds: [Deployment]}]")...)
}

const toPods = "templateSource: spec.template, generatedGVK: {version: v1, kind: Pod}"

func template(code ...string) string {
	return object("templates", "ConstraintTemplate", "t",
		"crd: {spec: {names: {kind: T}}}, targets: [{target: admission.k8s.gatekeeper.sh, code: [\n"+strings.Join(code, ",\n")+"]}]")
}

func inCEL(source string) string { return "{engine: K8sNativeValidation, source: {" + source + "}}" }

func inRego(body string) string {
	return fmt.Sprintf("{engine: Rego, source: {rego: %q}}", "package t\nviolation[{\"msg\": msg}] { "+body+" }")
}

func TestWhatGatekeeperWouldRefuseIsALoadError(t *testing.T) {
	const one, all = "assign: {value: 1}", "spec.containers[name: *]"
	external := func(fields string) string { return "assign: {externalData: {" + fields + "}}" }
	tested := func(tests string) string { return mutator("Assign", "spec.a", one+", pathTests: ["+tests+"]") }
	provider := func(spec string) string { return object("externaldata", "Provider", "p", spec) }
	for want, text := range map[string]string{
		`p.yaml:1: Assign m: location: "spec..a"`:  mutator("Assign", "spec..a", one),
		"only AssignMetadata can change metadata":  mutator("Assign", "metadata.labels.a", one),
		"cannot change the key":                    mutator("Assign", all+".name", one),
		"cannot end at every item":                 mutator("Assign", all, one),
		"takes a value whose name is a":            mutator("Assign", "spec.containers[name: a]", "assign: {value: {name: b}}"),
		"exactly one of value":                     mutator("Assign", "spec.a", "assign: {value: null}"),
		`"uid" is not name or namespace`:           mutator("Assign", "spec.a", "assign: {fromMetadata: {field: uid}}"),
		`parameters: unknown field "pathTest"`:     mutator("Assign", "spec.a", one+", pathTest: []"),
		"it has no applyTo":                        mutator("Assign", "spec.a", one, "match: {}"),
		"needs groups, versions and kinds":         mutator("Assign", "spec.a", one, "applyTo: [{kinds: [Pod]}]"),
		"does not lead through spec.b":             tested("{subPath: spec.b, condition: MustExist}"),
		`"Exists" is not MustExist`:                tested("{subPath: spec, condition: Exists}"),
		"no object can pass":                       tested("{subPath: spec, condition: MustNotExist}, {subPath: spec.a, condition: MustExist}"),
		"there is no default":                      mutator("Assign", "spec.a", external("provider: p, failurePolicy: UseDefault")),
		"must be Username":                         mutator("AssignMetadata", "metadata.labels.a", external("provider: p")),
		"must be a string":                         mutator("AssignMetadata", "metadata.labels.a", one),
		"one label or annotation":                  mutator("AssignMetadata", "metadata.name", one),
		"needs assignDomain":                       mutator("AssignImage", all+".image", ""),
		`assignTag: "v1"`:                          mutator("AssignImage", all+".image", "assignTag: v1"),
		`assignDomain: "mirror"`:                   mutator("AssignImage", all+".image", "assignDomain: mirror"),
		"set assignDomain too":                     mutator("AssignImage", all+".image", "assignPath: a.b/c"),
		"must end at a list":                       mutator("ModifySet", all, "values: {fromList: []}"),
		`"add" is not merge or prune`:              mutator("ModifySet", "spec.a", "operation: add, values: {fromList: []}"),
		"p.yaml:3: Assign m is already at":         mutator("Assign", "spec.a", one) + "\n---\n" + mutator("Assign", "spec.b", one),
		"ExpansionTemplate e: it has no template":  expansion(),
		`"block" is not deny, warn or dryrun`:      expansion(toPods, "enforcementAction: block"),
		"Provider p: url: it must start with http": provider(`url: "http://127.0.0.1"`),
		"caBundle holds no PEM certificate":        provider(`url: "https://127.0.0.1"`),
		"p.yaml:2:76: ConstraintTemplate t":        template(inCEL(`validations: [{expression: "true && nope"}]`)),
		"no authorizer":                            template(inCEL(`validations: [{expression: "authorizer.path('/').check('get').allowed()"}]`)),
		`"Skip" is not Fail or Ignore`:             template(inCEL(`failurePolicy: Skip, validations: [{expression: "true"}]`)),
	} {
		if _, err := compile(policies.Settings{}, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhatWillNotDoAsItSeemsToIsNamed(t *testing.T) {
	const value = "assign: {value: a}"
	for _, test := range []struct {
		want      string
		policies  int
		documents []string
	}{
		{"p.yaml:1: not enforced: Assign m: it takes spec.a for a map, and ModifySet m for a set", 0, []string{
			mutator("Assign", "spec.a.b", value), mutator("ModifySet", "spec.a", "values: {fromList: []}"),
		}},
		{"not enforced: ExpansionTemplate e: what it generates is expanded", 0, []string{
			expansion("templateSource: spec, generatedGVK: {group: apps, version: v1, kind: Deployment}"),
		}},
		{"warning: Assign m: applyTo takes no wildcard", 0, []string{
			mutator("Assign", "spec.a", value, `applyTo: [{groups: [""], versions: ["*"], kinds: [Pod]}]`),
		}},
		{"warning: Assign m: it changes nothing", 0, []string{mutator("Assign", "spec.a", value, pods, "match: {kinds: [{kinds: [Job]}]}")}},
		{"warning: AssignMetadata m: this kind ignores applyTo", 1, []string{mutator("AssignMetadata", "metadata.labels.a", value, pods)}},
		{`warning: Assign m: no Provider is named "p"`, 1, []string{mutator("Assign", "spec.a", "assign: {externalData: {provider: p}}")}},
		{`warning: ConstraintTemplate t: no Provider is named "p"`, 0, []string{
			template(inRego(`msg := external_data({"provider": "p", "keys": [input.review.name]}).system_error`)),
		}},
		{"warning: ConstraintTemplate t: Gatekeeper ignores matchConditions", 0, []string{
			template(inCEL(`validations: [{expression: "true"}], matchConditions: [{name: a, expression: "true"}]`)),
		}},
	} {
		set, err := compile(policies.Settings{}, test.documents...)
		if err != nil {
			t.Errorf("%s: %v", test.want, err)
		} else if !strings.Contains(fmt.Sprint(set.Notices), test.want) || len(set.Policies) != test.policies {
			t.Errorf("got %d policies and %v, want %d and %q", len(set.Policies), set.Notices, test.policies, test.want)
		}
	}
}
