package policies_test

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
	"postern.dev/postern/tests/harness"
)

// A kubescapeCase is one entry of a control's tests.json. It names files of test-resources.
type kubescapeCase struct {
	Name     string   `json:"name"`
	Template string   `json:"template"`
	Changes  []string `json:"field_change_list"`
	Expected string   `json:"expected"`
	Binding  string   `json:"binding_template"`
	Params   string   `json:"param_template"`
}

func TestCheckPassesKubescapesCases(t *testing.T) {
	t.Parallel()
	library := os.Getenv("KUBESCAPE_LIBRARY")
	if library == "" {
		t.Skip("set KUBESCAPE_LIBRARY to a checkout of kubescape/cel-admission-library")
	}
	library = must.Get(filepath.Abs(library))(t)

	passed := 0
	for _, file := range must.Get(filepath.Glob(filepath.Join(library, "controls/*/tests.json")))(t) {
		var cases []kubescapeCase
		must.Succeed(t, json.Unmarshal(must.Get(os.ReadFile(file))(t), &cases))
		bySetup := map[[2]string][]kubescapeCase{}
		for _, c := range cases {
			setup := [2]string{cmp.Or(c.Binding, "policy-binding.yaml"), cmp.Or(c.Params, "default-control-configuration.yaml")}
			bySetup[setup] = append(bySetup[setup], c)
		}
		for setup, cases := range bySetup {
			passed += checkControl(t, filepath.Dir(file), setup[0], setup[1], cases)
		}
	}
	if passed != 628 {
		t.Errorf("%d cases passed, want 628", passed)
	}
}

// checkControl judges in one run the cases that share a binding and parameters, and counts those that pass.
func checkControl(t *testing.T, control, binding, params string, cases []kubescapeCase) (passed int) {
	t.Helper()
	p := harness.New(t)
	resource := func(name string) string { return filepath.Join(control, "../../test-resources", name) }
	policy := changed(t, filepath.Join(control, "policy.yaml"))
	var named struct{ Metadata struct{ Name string } }
	must.Succeed(t, yaml.Unmarshal([]byte(policy), &named))
	p.WriteFile(t, "policies/policy.yaml", policy)
	p.WriteFile(t, "policies/binding.yaml", changed(t, resource(binding), "spec.policyName="+named.Metadata.Name))
	p.WriteFile(t, "policies/params.yaml", changed(t, resource(params), "metadata.name=placeholder"))
	for _, c := range cases {
		p.Stdin += "---\n" + changed(t, resource(c.Template), c.Changes...)
	}

	var got struct{ Objects []report.Object }
	p.Run(t, "check", "-f", "-", "--policies", "policies", "-o", "json").Decode(t, &got)
	for i, c := range cases {
		verdict := "pass"
		for _, finding := range got.Objects[i].Findings {
			verdict = map[policies.Action]string{policies.Deny: "fail", policies.Warn: "warn"}[finding.Action]
		}
		// As in the library's own script, a warning does not spoil a pass.
		if verdict == c.Expected || verdict == "warn" && c.Expected == "pass" {
			passed++
		} else {
			t.Errorf("%s: %s: want %s, got %+v", filepath.Base(control), c.Name, c.Expected, got.Objects[i].Findings)
		}
	}
	return passed
}

// changed reads a YAML file, and makes changes such as "spec.containers.[0].image=nginx". A value may be JSON.
func changed(t *testing.T, file string, changes ...string) string {
	t.Helper()
	var content any
	must.Succeed(t, yaml.Unmarshal(must.Get(os.ReadFile(file))(t), &content))
	for _, change := range changes {
		path, text, _ := strings.Cut(change, "=")
		var value any
		if json.Unmarshal([]byte(text), &value) != nil {
			value = text
		}
		content = withValue(content, strings.Split(path, "."), value)
	}
	return string(must.Get(yaml.Marshal(content))(t))
}

func withValue(parent any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if index, err := strconv.Atoi(strings.Trim(path[0], "[]")); err == nil {
		items, _ := parent.([]any)
		items = append(items, make([]any, max(0, index+1-len(items)))...)
		items[index] = withValue(items[index], path[1:], value)
		return items
	}
	members, _ := parent.(map[string]any)
	if members == nil {
		members = map[string]any{}
	}
	members[path[0]] = withValue(members[path[0]], path[1:], value)
	return members
}
