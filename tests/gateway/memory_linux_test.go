package gateway_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/tests/harness"
)

// peakMiB is the most memory that a process has had.
func peakMiB(t *testing.T, pid int) int {
	t.Helper()
	_, rest, _ := strings.Cut(string(must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))(t)), "VmHWM:")
	var kibibytes int
	must.Get(fmt.Sscan(rest, &kibibytes))(t)
	return kibibytes >> 10
}

func podReview(args int) string {
	return `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "operation": "CREATE",
		"namespace": "default", "kind": {"version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"},
		"object": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"},
			"spec": {"containers": [{"name": "a", "image": "a", "args": [` + strings.Repeat(`"",`, args) + `""]}]}}}}`
}

func TestLargeReviewsAtOnceStayWithinTheInstallsMemory(t *testing.T) {
	t.Parallel()
	g := harness.New(t).Serve(t, "--functions", "mutate,validate", "--policies", "builtin:harden", "--memory-mib", "512")
	var calls sync.WaitGroup
	for _, args := range []int{1_000_000, 1_000_000, 290_000, 290_000, 290_000, 290_000} {
		calls.Go(func() {
			reply, err := g.Try(t, http.MethodPost, g.WebhookPath("mutate")+"?timeout=30s", podReview(args))
			refused := strings.Contains(reply.Body, "more than 300000 values")
			if err != nil || reply.Status != http.StatusTooManyRequests && (reply.Status != http.StatusOK || refused != (args > 300_000)) {
				t.Errorf("%d args: %.300s, %v", args, reply, err)
			}
		})
	}
	calls.Wait()
	peak := peakMiB(t, g.Process.PID())
	t.Logf("the gateway had %d MiB at most", peak)
	if peak > 512 {
		t.Error("that is past its limit")
	}
}

func TestLargePlansAtOnceStayWithinTheProvisionersMemory(t *testing.T) {
	t.Parallel()
	g := harness.OnCluster(t).Serve(t, "--functions", "provision", "--tick-interval", "0", "--memory-mib", "1024", "--request-timeout", "3m")
	var calls sync.WaitGroup
	for i, args := range []int{2_000_000, 480_000, 480_000, 480_000} {
		calls.Go(func() {
			pod := "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, args: [" +
				strings.Repeat("a,", args) + "]}]}}"
			request := map[string]any{"key": fmt.Sprint("k", i), "dryRun": true, "files": map[string]string{"pod.yaml": pod}}
			want := http.StatusOK
			if args > 500_000 {
				want = http.StatusRequestEntityTooLarge
			}
			reply, err := g.Try(t, http.MethodPost, "/v1/environments", request)
			if err != nil || reply.Status != want && reply.Status != http.StatusTooManyRequests {
				t.Errorf("%d args: %.300s, %v", args, reply, err)
			}
		})
	}
	calls.Wait()
	peak := peakMiB(t, g.Process.PID())
	t.Logf("the gateway had %d MiB at most", peak)
	if peak > 768 {
		t.Error("that is over three quarters of its limit, with no render running")
	}
}
