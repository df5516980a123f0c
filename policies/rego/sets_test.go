package rego_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"postern.dev/postern/policies/bundle"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/load"
	"postern.dev/postern/policies/rego"
)

func TestShortcutsAgreeOnTheBuiltInSets(t *testing.T) {
	t.Parallel()
	loader, err := load.New(t.Context(), load.Options{Sources: []string{"builtin:baseline", "builtin:restricted", "builtin:harden"}})
	if err != nil {
		t.Fatal(err)
	}
	rego.AgreeOnRandomPods(t, loader.Current(t.Context()), 120)
}

func TestShortcutsAgreeOnGatekeepersLibrary(t *testing.T) {
	t.Parallel()
	templates, _ := filepath.Glob(filepath.Join(os.Getenv("GATEKEEPER_LIBRARY"), "library/*/*/template.yaml"))
	if len(templates) == 0 {
		t.Skip("GATEKEEPER_LIBRARY does not name a checkout of the library")
	}
	files := bundle.Files{}
	for _, template := range templates {
		constraints, _ := filepath.Glob(filepath.Join(filepath.Dir(template), "samples/*/constraint.yaml"))
		for _, name := range append(constraints[:min(1, len(constraints))], template) {
			content, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			files[name[1:]] = content
		}
	}
	parsed := must.Get(load.Parse(".", files))(t)
	set := must.Get(load.Compile(policies.Settings{}, parsed))(t)
	set.Policies = slices.DeleteFunc(set.Policies, rego.UsesInventory)
	rego.AgreeOnRandomPods(t, set, 80)
}
