// Package layout_test holds the source tree to the layout in docs/architecture.md. Start at the list named order.
package layout_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
)

const module = "postern.dev/postern/"

// order names every package, from the top down: each imports only packages that come after it.
// An entry that ends in "/..." also places the packages below that folder, which may import each other.
var order = strings.Fields(`
	tests/... examples/...
	cmd/postern
	app app/internal/...
	infra/release infra/installer infra infra/internal/... infra/artifact
	gateway/lambda gateway/lambda/emf gateway
	functions/console functions/doctor functions/events functions/monitor functions/mutate functions/validate functions/runs
	functions/provision functions/wake functions/teardown functions/status functions/tick functions
	capability/capabilitytest

	internal/sandbox/...
	internal/config internal/identity internal/identity/credential internal/runner
	internal/operator internal/operator/lease internal/operator/reconcile internal/operator/schedule
	internal/preview/forge/manifests internal/preview internal/preview/stack internal/preview/asleep internal/preview/blueprint
	internal/preview/forge/forgetest internal/preview/forge internal/preview/forge/trigger
	internal/admission/audit internal/admission/policytest/... internal/admission/replay internal/admission/report
	internal/admission/webhook internal/admission/webhook/rotation internal/admission/webhook/certificate
	internal/admission internal/admission/inventory internal/admission/offline
	internal/kube/typecheck internal/state/item

	capability internal/operator/binding
	policies/gatekeeper/importer policies/stored/controller policies/load policies/stored policies/bundle
	internal/preview/source internal/preview/source/chartrepo/... internal/preview/source/generated plan
	policies/gatekeeper policies/gatekeeper/internal/... policies/kyverno/... policies/kubernetes/...
	policies/rego/... policies/cel/... policies/imported policies policies/builtin policies/internal/...
	internal/admission/match

	internal/kube/apply internal/kube/inspect internal/kube/logs internal/kube/ready internal/kube/watch internal/kube/eks internal/kube/access
	internal/state/record internal/state/cache internal/state
	kubeclient
	internal/kube/kinds internal/kube/object
	internal/preview/source/capped internal/config/memory internal/config/schema internal/config/secret internal/config/tlsconfig
	internal/document internal/document/archive internal/document/charset internal/document/clip internal/document/lazy
	internal/identity/caller internal/identity/terminal internal/naming internal/fault/must internal/fault/retry internal/fault
`)

const (
	opa  = "github.com/open-policy-agent/opa"
	echo = "github.com/labstack/echo"
)

func within(path, folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") }

func withinAny(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(path, folder) })
}

// rank is a package's place in the order, or -1.
func rank(path string) int {
	return slices.IndexFunc(order, func(entry string) bool {
		folder, andBelow := strings.CutSuffix(entry, "/...")
		return path == entry || andBelow && within(path, folder)
	})
}

// listImports maps each of the module's packages, and all that they link, to its imports.
var listImports = sync.OnceValues(func() (map[string][]string, error) {
	var stderr strings.Builder
	list := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...")
	list.Stderr = &stderr
	output, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w\n%s", err, &stderr)
	}

	imports := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		paths := strings.Fields(line)
		imports[paths[0]] = paths[1:]
	}
	return imports, nil
})

func importGraph(t *testing.T) map[string][]string {
	t.Helper()
	imports, err := listImports()
	if err != nil {
		t.Fatal(err)
	}
	return imports
}

func TestImportsPointDown(t *testing.T) {
	for path, imports := range importGraph(t) {
		importer, ours := strings.CutPrefix(path, module)
		if !ours {
			continue
		}
		if rank(importer) < 0 {
			t.Errorf("%s has no place: add it to order in tests/layout/layout_test.go, after its importers and before its imports", importer)
		}
		for _, path := range imports {
			imported, ours := strings.CutPrefix(path, module)
			if ours && rank(imported) >= 0 && rank(imported) < rank(importer) {
				t.Errorf("%s imports %s, which is above it in tests/layout/layout_test.go", importer, imported)
			}
		}
	}
}

func TestOnlyTheirAdaptersImportOPAAndEcho(t *testing.T) {
	adapters := map[string][]string{opa: {"policies/rego", "policies/bundle"}, echo: {"gateway"}}
	for path, imports := range importGraph(t) {
		importer, ours := strings.CutPrefix(path, module)
		if !ours || withinAny(importer, "tests", "examples") {
			continue
		}
		for library, folders := range adapters {
			uses := slices.ContainsFunc(imports, func(imported string) bool { return within(imported, library) })
			if uses && !withinAny(importer, folders...) {
				t.Errorf("%s imports %s, which only %s may", importer, library, strings.Join(folders, " and "))
			}
		}
	}
}

// importChain is a way from a package to one within a folder, or nil.
func importChain(imports map[string][]string, from, folder string, seen map[string]bool) []string {
	if within(from, folder) {
		return []string{from}
	}
	if seen[from] {
		return nil
	}
	seen[from] = true
	for _, next := range imports[from] {
		if chain := importChain(imports, next, folder, seen); chain != nil {
			return append([]string{from}, chain...)
		}
	}
	return nil
}

func TestPackagesDoNotLinkWhatTheyMustNot(t *testing.T) {
	imports := importGraph(t)
	for _, rule := range []struct{ from, banned, reason string }{
		{"cmd/postern", "k8s.io/client-go", "it would slow every cold start"},
		{"plan", module + "kubeclient", "planning needs no cluster"},
		{"plan", "k8s.io/client-go", "planning needs no cluster"},
		{"policies", opa, "the model knows no engine"},
		{"internal/admission", opa, "the chain knows no engine"},
	} {
		if imports[module+rule.from] == nil {
			t.Errorf("there is no package %s", rule.from)
		}
		if chain := importChain(imports, module+rule.from, rule.banned, map[string]bool{}); chain != nil {
			t.Errorf("%s must not link %s, since %s:\n%s", rule.from, rule.banned, rule.reason, strings.Join(chain, "\nimports "))
		}
	}
}

func TestInternalCanBeSeenAtAGlance(t *testing.T) {
	const most = 12
	entries, err := os.ReadDir("../../internal")
	if err != nil {
		t.Fatal(err)
	}
	if len(entries) > most {
		t.Errorf("internal has %d entries, and may have %d: put the new one below the domain that it serves", len(entries), most)
	}
}
