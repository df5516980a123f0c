package node_test

import (
	"os"
	"path/filepath"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
	"postern.dev/postern/tests/harness/realnode"
)

// environment is what these tests read of Postern's report on one.
type environment struct {
	ID, Status, Reason, Namespace, URL string
}

func TestTheImageRendersAChartWhosePageIsServedAfterItsJob(t *testing.T) {
	t.Parallel()
	s := realnode.Shared(t).Site(t, "functions: [provision, status, teardown, tick]")
	s.Run(t, "install").Expect(t, 0)
	remote := s.Remote(t).With("PATH", "") // so that only the image's helm can render the chart
	must.Succeed(t, os.CopyFS(filepath.Join(s.Dir, "shop"), os.DirFS("testdata/shop")))

	var shop environment
	provision := []string{"provision", "-f", "shop", "--repo", "acme/" + string(s.Module), "--pr", "12", "--sha", "8202758", "-o", "json"}
	remote.Run(t, provision...).Expect(t, 0).Decode(t, &shop)
	s.Node.LogOnFailure(t, shop.Namespace)
	remote.Run(t, append(provision, "--wait")...).Expect(t, 0).Decode(t, &shop)
	s.Node.AwaitPage(t, shop.URL, "stock for pull request 12")

	remote.Run(t, "teardown", shop.ID, "--wait").Expect(t, 0)
	if left := s.Node.Pods(t, shop.Namespace, ""); len(left) > 0 {
		t.Errorf("%d pods are left", len(left))
	}
}

func TestARunsJobIsAnsweredThroughThePodProxy(t *testing.T) {
	t.Parallel()
	node := realnode.Shared(t)
	namespace, image := node.Namespace(t), node.Image(t, harness.Build(t, "examples/runner"))
	s := node.Site(t, "functions: [runs]\nrunners: {default: {namespace: "+namespace+", image: '"+image+"', args: [-listen, ':8080']}}")
	node.LogOnFailure(t, namespace)
	s.Run(t, "install").Expect(t, 0)

	remote, job := s.Remote(t), sandboxtest.Repository(t, "examples", "runner", "job.json")
	remote.Run(t, "run", "submit", "build-7", "--job", "count", "-f", job, "--wait").Expect(t, 0, "status: succeeded", "words: 7")
	remote.Run(t, "run", "release", "build-7").Expect(t, 0, "is released")
}
