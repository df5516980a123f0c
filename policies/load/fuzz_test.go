package load

import (
	"testing"

	"postern.dev/postern/internal/fault"
)

func FuzzCompile(f *testing.F) {
	f.Add("# METADATA\n# custom: {match: [{kinds: [Pod], labelSelector: {matchLabels: {a: b}}}], inventory: [v1/Pod], action: warn}\n"+
		"package p\ndeny contains input.request.name",
		"{apiVersion: postern.dev/v1, kind: Exception, metadata: {name: a}, spec: {policies: [p], reason: r, expires: 2027-01-01}}")
	f.Add("package p\ndeny[m] { m := data.inventory.cluster[_].Node[_] }", `apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: a}
spec:
  crd: {spec: {names: {kind: A}, validation: {openAPIV3Schema: {type: object, properties: {n: {type: integer, default: 1}}}}}}
  targets: [{target: admission.k8s.gatekeeper.sh, rego: "package a\\nviolation[{\\"msg\\": \\"m\\"}] { input.parameters.n }"}]
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: A, metadata: {name: a}, spec: {match: {kinds: [{kinds: [Pod]}], name: "a*"}}}`)
	f.Add("package", "[")
	f.Fuzz(func(t *testing.T, rego, resources string) {
		set, err := compileFiles(map[string]string{"p.rego": rego, "resources.yaml": resources})
		if (set == nil) == (err == nil) || err != nil && fault.KindOf(err) == fault.Internal {
			t.Errorf("got %v and the error %v", set, err)
		}
	})
}
