package kyvernotest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
)

func TestACaseSaysWhyItFailedOrTestsNothing(t *testing.T) {
	t.Parallel()
	const (
		validate = "policies: [validate/policies.yaml]\nresources: [validate/resources.yaml]\n"
		mutate   = "policies: [mutate/policies.yaml]\nresources: [mutate/resources.yaml]\n"
	)
	for _, test := range []struct {
		name, suite, want string
		skipped           bool
	}{
		{"another verdict", validate + "results: [{policy: pinned-images, resources: [good], result: fail}]", "want fail, got pass", false},
		{"another verdict of a rule", validate + "results: [{policy: picks, rule: by-operation, resources: [good], result: fail}]",
			"want fail, got pass", false},
		{"a misspelt policy", validate + "results: [{policy: pined, resources: [good], result: pass}]", `loads no policy "pined"`, false},
		{"a misspelt result", validate + "results: [{policy: reads, resources: [web], result: ok}]", `"ok" is not pass`, false},
		{"a missing object", validate + "results: [{policy: pinned-images, resources: [god, good], result: pass}]", "no such object", true},
		{"no match", validate + "results: [{policy: reads, resources: [good], result: fail}]", "does not match the object", true},
		{"another patched object", mutate + "results: [{policy: a-defaults, resources: [api], patchedResources: mutate/resources.yaml, " +
			"result: pass}]", "+        - name: REGION", false},
		{"an admission policy with no binding", "policies: [unbound.yaml]\nresources: [validate/resources.yaml]\n" +
			"results: [{policy: unbound, resources: [good], result: pass}]", "want pass, got fail", false},
		{"an unknown field", validate + "exception: [e.yaml]\nresults: [{}]", "line 3: unknown field exception", false},
		{"a field of earlier releases", mutate + "results:\n- {policy: a-defaults, resources: [api], patchedResource: x.yaml, result: pass}",
			"line 4: unknown field results[0].patchedResource: it is now patchedResources", false},
		{"no results", validate, "no results", false},
		{"checks", validate + "checks: [{assert: {}}]", "checks are JMESPath", false},
		{"an address", "policies: [https://example.invalid/p.yaml]\nresults: [{}]", "only local files", false},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			root := t.TempDir()
			folder := filepath.Join(root, ".kyverno-test")
			must.Succeed(t, os.CopyFS(folder, os.DirFS("testdata")))
			must.Succeed(t, os.WriteFile(filepath.Join(folder, "kyverno-test.yaml"), []byte(test.suite), 0o600))

			got := must.Get(Find(root))(t)[0].Run(t.Context())[0]
			if !strings.Contains(fmt.Sprint(got.Err), test.want) || got.Skipped != test.skipped {
				t.Errorf("got %v (skipped: %t), want %q (skipped: %t)", got.Err, got.Skipped, test.want, test.skipped)
			}
		})
	}
}

func TestASuiteOfAnotherKindIsRefused(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	must.Succeed(t, os.WriteFile(filepath.Join(root, "kyverno-test.yaml"), []byte("kind: test"), 0o600))
	if _, err := Find(root); !strings.Contains(fmt.Sprint(err), "must be Test") {
		t.Errorf("got %v", err)
	}
}
