package admission

import (
	"bytes"
	"fmt"
	"strconv"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

const benchmarkPod = `{apiVersion: v1, kind: Pod, metadata: {name: web-IDENTITY, labels: {app: web}}, spec: {containers: [
  {name: app, image: "example.com/app:CONTENT", env: [{name: PORT, value: "80"}], resources: {limits: {cpu: 200m, memory: 128Mi}}},
  {name: proxy, image: "example.com/proxy:1", ports: [{containerPort: 8443}]}]}}`

// BenchmarkValidate shows how a review's cost grows with the policies that match it, and that the others add none.
func BenchmarkValidate(b *testing.B) {
	for _, c := range []struct{ loaded, matching int }{{30, 30}, {300, 30}, {300, 300}} {
		sources := make([]string, c.loaded)
		for i := range sources {
			kind := "Pod"
			if i >= c.matching {
				kind = "Service"
			}
			sources[i] = policy(fmt.Sprint("p", i), "match: {kinds: ["+kind+"]}", fmt.Sprintf(
				`deny contains sprintf("%%s is from a banned registry", [c.name]) if `+
					`{ some c in o.spec.containers; startswith(c.image, "r%d.example.com/") }`, i))
		}
		e, template := newEvaluator(b, Options{}, sources...), create(b, object(b, benchmarkPod))
		for _, pods := range []string{"new", "replicas"} {
			b.Run(fmt.Sprintf("policies=%d/matching=%d/pods=%s", c.loaded, c.matching, pods), func(b *testing.B) {
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					body := bytes.ReplaceAll(template, []byte("IDENTITY"), strconv.AppendInt(nil, int64(i), 10))
					if pods == "new" {
						body = bytes.ReplaceAll(body, []byte("CONTENT"), strconv.AppendInt(nil, int64(i), 10))
					}
					_, err := e.Answer(b.Context(), policies.Validate, body)
					must.Succeed(b, err)
				}
			})
		}
	}
}
