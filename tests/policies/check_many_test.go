package policies_test

import (
	"fmt"
	"strings"
	"testing"

	"postern.dev/postern/tests/harness"
)

const manyPolicy = `# METADATA
# custom: {match: {kinds: [Widget], namespaceSelector: {matchLabels: {watched: "yes"}}}, inventory: [example.com/v1/Widget]}
package widgets

deny contains {"msg": sprintf("%v after %v", [input.request.object.spec.size, before.spec.size]), "field": "spec.size"} if {
	before := data.inventory.namespace.shop["example.com/v1"].Widget[input.request.object.spec.after]
}`

// Past the first few hundred, objects are held as JSON and judged on every core.
func TestACheckOfManyObjectsKeepsTheirOrderLinesAndDigits(t *testing.T) {
	t.Parallel()
	const count, linesEach = 400, 7
	size := func(n int) string { return fmt.Sprintf("1234567890123456789012%03d", n%count) }
	var manifests, want strings.Builder
	for n := range count {
		fmt.Fprintf(&manifests, "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w%d}\nspec:\n  after: w%d\n  size: %s\n---\n",
			n, (n+1)%count, size(n))
		fmt.Fprintf(&want, "all.yaml:%d: deny: Widget/shop/w%d: [widgets] %s after %s\n", n*linesEach+6, n, size(n), size(n+1))
	}
	manifests.WriteString(`{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {watched: "yes"}}}` + "\n")

	p := harness.New(t).With("GOMAXPROCS", "4")
	p.WriteFile(t, "widgets.rego", manyPolicy)
	p.WriteFile(t, "all.yaml", manifests.String())
	check := []string{"check", "-f", "all.yaml", "-n", "shop", "--policies", "widgets.rego", "--policy-timeout", "1m"}
	sameText(t, want.String()+"\n401 objects: 400 denied, 0 with warnings\n", p.Run(t, check...).Expect(t, 1).Stdout)

	p.WriteFile(t, "all.yaml", manifests.String()+"---\n{apiVersion: v1, kind: Pod, metadata: {name: last}, spec: {hostPID: 'true'}}")
	sameText(t, "", p.Run(t, check...).Expect(t, 2, "Pod/last: spec.hostPID").Stdout)
}
