// Package layout_test holds the source tree to docs/architecture.md.
package layout_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "postern.dev/postern/"

// layers runs from the top down. A package belongs to the longest folder that holds it, and imports nothing above its own line.
var layers = [][]string{
	{"tests", "examples"},
	{"cmd"},
	{"app"},
	{"infra"},
	{"gateway"},
	{"functions"},
	{"capability/capabilitytest"},
	{"internal"},
	{"plan"},
	{"capability"},
	{"policies"},
	{
		"internal/operator/binding", "internal/state/cache", "internal/document", "internal/fault", "internal/admission/match",
		"internal/naming", "internal/config/secret", "internal/kube/watch",
	},
	{"kubeclient"},
	{"internal/config/tlsconfig", "internal/document/charset"},
}

func within(path, folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") }

func layerOf(path string) (layer int) {
	layer, longest := -1, 0
	for i, folders := range layers {
		for _, folder := range folders {
			if within(path, folder) && len(folder) > longest {
				layer, longest = i, len(folder)
			}
		}
	}
	return layer
}

func goList(t *testing.T, arguments ...string) []string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, arguments...)...).Output()
	if err != nil || len(output) == 0 {
		t.Fatalf("go list %v: %v", arguments, err)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

func TestImportsPointDown(t *testing.T) {
	confined := map[string]string{"github.com/open-policy-agent/opa": "policies", "github.com/labstack/echo": "gateway"}
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...") {
		paths := strings.Fields(line)
		importer := strings.TrimPrefix(paths[0], module)
		layer := layerOf(importer)
		if layer < 0 {
			t.Errorf("%s is in no layer", importer)
		}
		for _, imported := range paths[1:] {
			if own, ours := strings.CutPrefix(imported, module); ours && layerOf(own) < layer {
				t.Errorf("%s imports %s, which is above it", importer, own)
			}
			for library, folder := range confined {
				if within(imported, library) && !within(importer, folder) && layer > 0 {
					t.Errorf("%s imports %s, which only %s may", importer, imported, folder)
				}
			}
		}
	}
}

func TestTheBinaryHasNoClientGo(t *testing.T) {
	dependencies := goList(t, "-deps", module+"cmd/...")
	if i := slices.IndexFunc(dependencies, func(path string) bool { return within(path, "k8s.io/client-go") }); i >= 0 {
		t.Errorf("%s is linked in; it would slow every cold start", dependencies[i])
	}
}
