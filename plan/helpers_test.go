package plan_test

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/plan"
)

// read takes objects as YAML. A line "@Kind name" starts one.
func read(t testing.TB, file, text string) []plan.Object {
	t.Helper()
	versions := map[string]string{
		"Deployment": "apps/v1", "StatefulSet": "apps/v1", "Job": "batch/v1", "CronJob": "batch/v1", "HorizontalPodAutoscaler": "autoscaling/v2",
		"Ingress": "networking.k8s.io/v1", "NetworkPolicy": "networking.k8s.io/v1", "HTTPRoute": "gateway.networking.k8s.io/v1",
		"Role": "rbac.authorization.k8s.io/v1", "RoleBinding": "rbac.authorization.k8s.io/v1", "ClusterRole": "rbac.authorization.k8s.io/v1",
		"CustomResourceDefinition": "apiextensions.k8s.io/v1", "ResourceGraphDefinition": "kro.run/v1alpha1",
		"App": "kro.run/v1alpha1", "Database": "kro.run/v1alpha1", "Cache": "kro.run/v1alpha1", "Widget": "example.com/v1",
	}
	var expanded []string
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		if header, starts := strings.CutPrefix(line, "@"); starts {
			kind, metadata, _ := strings.Cut(header, " ")
			version, grouped := versions[kind]
			if !grouped {
				version = "v1"
			}
			line = "---\napiVersion: " + version + "\nkind: " + kind + "\nmetadata: {name: " + metadata + "}"
		}
		expanded = append(expanded, line)
	}
	docs, err := document.Parse(file, []byte(strings.Join(expanded, "\n")))
	if err != nil {
		t.Fatal(err)
	}
	var objects []plan.Object
	for _, doc := range docs {
		objects = append(objects, plan.Object{Content: doc.Object().Object,
			Origin: plan.Origin{File: file, Line: doc.Line, FieldLine: doc.LineOfField}})
	}
	return objects
}

func tryPlan(t testing.TB, text string, options plan.Options) (*plan.Plan, error) {
	t.Helper()
	options.Namespace, options.SharedNamespace = "pr-7", "registry"
	if options.Variables.Values == nil {
		options.Variables.Values = map[string]string{"pr": "7", "sha": "8202758", "namespace": "pr-7"}
	}
	return plan.New(read(t, "app.yaml", text), options)
}

func mustPlan(t testing.TB, text string, options plan.Options) *plan.Plan {
	t.Helper()
	planned, err := tryPlan(t, text, options)
	if err != nil {
		t.Fatal(err)
	}
	return planned
}

// field gives, as JSON, the value at "ID dotted.path".
func field(t testing.TB, planned *plan.Plan, address string) string {
	t.Helper()
	id, path, _ := strings.Cut(address, " ")
	for _, declaration := range planned.All() {
		if declaration.ID != id {
			continue
		}
		var value any = declaration.Props
		for key := range strings.SplitSeq(path, ".") {
			if i, err := strconv.Atoi(key); err == nil {
				value = value.([]any)[i]
			} else {
				value = value.(map[string]any)[key]
			}
		}
		encoded, err := json.Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		return string(encoded)
	}
	t.Fatalf("the plan has no %s", id)
	return ""
}

// listDependencies lists each declaration as "ID" or "ID < dependency dependency", with a ~ before those that it only follows.
func listDependencies(declarations []plan.Declaration) []string {
	var lines []string
	for _, d := range declarations {
		earlier := slices.Clone(d.DependsOn)
		for _, id := range d.Follows {
			earlier = append(earlier, "~"+id)
		}
		lines = append(lines, strings.TrimSuffix(d.ID+" < "+strings.Join(earlier, " "), " < "))
	}
	return lines
}
