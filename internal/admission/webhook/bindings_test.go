package webhook

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/load"
)

const podsAndScales = `
{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: c}, spec: {crd: {spec: {names: {kind: Kc}}},
  targets: [{target: admission.k8s.gatekeeper.sh, rego: "package t\nviolation[{\"msg\": \"no\"}] { true }"}]}}
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Kc, metadata: {name: c}, spec: {
  match: {kinds: [{apiGroups: [""], kinds: [Pod]}, {apiGroups: [autoscaling], kinds: [Scale]}]}}}`

// bindingsOf gives the bindings of some capabilities and of policy files, which are given as a name and then a text each.
func bindingsOf(t *testing.T, capabilities []*policies.Policy, files ...string) []admission.Binding {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		must.Succeed(t, os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o600))
	}
	loader, err := load.New(t.Context(), load.Options{Sources: []string{dir}})
	must.Succeed(t, err)
	evaluator, err := admission.New(admission.Options{Policies: loader.Current, Capabilities: capabilities})
	must.Succeed(t, err)
	return evaluator.Bindings(t.Context())
}

func TestBindingsImplyFailurePolicySideEffectsAndReads(t *testing.T) {
	nothing := policies.ProgramFunc(func(context.Context, *policies.Request) (policies.Result, error) { return policies.Result{}, nil })
	writes := &policies.Policy{Name: "go", Action: policies.Deny, OnError: "ignore", SideEffects: true, Mutator: nothing}
	bindings := bindingsOf(t, []*policies.Policy{writes},
		"p.rego", "package p\ndeny contains \"x\" if data.inventory.cluster.v1.Node[_]",
		"e.yaml", `{apiVersion: postern.dev/v1, kind: Exception, metadata: {name: e},
  spec: {reason: because, expires: 2999-01-01, policy: go, match: {namespaceSelector: {}}}}`)

	mutate, validate := For(bindings, policies.Mutate), For(bindings, policies.Validate)
	got := fmt.Sprintln(mutate.FailurePolicy, mutate.SideEffects, validate.FailurePolicy, validate.SideEffects, admission.Reads(bindings))
	if want := "Ignore NoneOnDryRun Fail None [v1/Node v1/Namespace]\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
