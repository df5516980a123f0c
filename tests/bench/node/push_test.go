// Package node_test measures an installed Postern on a node whose containers really run. It needs root: see package realnode.
package node_test

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness/realnode"
)

const (
	pullRequests = 5
	pollInterval = 20 * time.Millisecond
	// settling outlasts the two seconds that Traefik leaves between one change of its routes and the next.
	settling = 3 * time.Second
)

// TestMain builds the node's images only if the benchmark will run, since that can take minutes.
func TestMain(m *testing.M) {
	flag.Parse()
	pattern := flag.Lookup("test.bench").Value.String()
	if wanted, _ := regexp.MatchString(pattern, "BenchmarkPushToPage"); wanted && pattern != "" {
		realnode.Main(m)
		return
	}
	m.Run()
}

// BenchmarkPushToPage times a request to provision, from when it is sent until the ingress controller serves that commit's page.
func BenchmarkPushToPage(b *testing.B) {
	node := realnode.Shared(b)
	site := node.Site(b, "")
	site.Run(b, "install").Expect(b, 0)
	api, manifests := site.API(b), string(must.Get(os.ReadFile("testdata/site.yaml"))(b))

	push := func(sha string) (toAnswer, toPage []time.Duration) {
		for pr := 1; pr <= pullRequests; pr++ {
			time.Sleep(settling)
			request := map[string]any{"repo": "acme/shop", "pr": pr, "sha": sha, "files": map[string]string{"site.yaml": manifests}}
			sent := time.Now()
			api.Call(b, http.MethodPost, "/v1/environments", request).Expect(b, http.StatusAccepted)
			toAnswer = append(toAnswer, time.Since(sent))
			awaitPage(b, node, fmt.Sprintf("http://pr-%d.example.com", pr), "commit "+sha)
			toPage = append(toPage, time.Since(sent))
		}
		return toAnswer, toPage
	}

	b.ReportMetric(0, "ns/op")
	for _, commit := range []struct{ name, sha string }{{"first", "1111111"}, {"next", "2222222"}} {
		toAnswer, toPage := push(commit.sha)
		b.ReportMetric(float64(median(toAnswer).Milliseconds()), "ms-"+commit.name+"-answer")
		b.ReportMetric(median(toPage).Seconds(), "s-"+commit.name+"-page")
	}
}

// awaitPage asks far more often than [realnode.Node.AwaitPage], whose pauses would count.
func awaitPage(b *testing.B, node *realnode.Node, url, text string) {
	site, deadline := node.Ingress(b, url), time.Now().Add(sandboxtest.Patience)
	for {
		reply, err := site.Try(b, http.MethodGet, "", nil)
		if err == nil && strings.Contains(reply.Body, text) {
			return
		}
		if time.Now().After(deadline) {
			b.Fatalf("%s does not have %q: %s (%v)", url, text, reply, err)
		}
		time.Sleep(pollInterval)
	}
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
