package bench_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/tests/harness"
)

const (
	clients  = 8
	runs     = 3
	starts   = 5
	runTime  = 3 * time.Second
	warmTime = time.Second
)

// A webhook is a server under load. Calls are HTTP/1.1 over TLS, as the apiserver makes them.
type webhook struct {
	url     string
	process *child.Process
	client  *http.Client
	sent    atomic.Int64
}

func newWebhook(url string, trust *tls.Config, process *child.Process) *webhook {
	transport := &http.Transport{TLSClientConfig: trust, MaxIdleConnsPerHost: clients}
	return &webhook{url: url, process: process, client: &http.Client{Transport: transport}}
}

func validator(gateway *harness.Gateway) *webhook {
	return newWebhook(gateway.URL+gateway.WebhookPath("validate"), gateway.Certificate.Trust(), gateway.Process)
}

func (w *webhook) ask(review string) (*admissionv1.AdmissionResponse, error) {
	reply, err := w.client.Post(w.url, "application/json", strings.NewReader(review))
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	var answer admissionv1.AdmissionReview
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil || answer.Response == nil {
		return nil, fmt.Errorf("%s gave no verdict: %s", w.url, reply.Status)
	}
	// A failure is cheaper than a verdict, so it must not count as one.
	if result := answer.Response.Result; result != nil && result.Code >= http.StatusTooManyRequests {
		return nil, fmt.Errorf("%s gave no verdict: %d %s", w.url, result.Code, result.Message)
	}
	return answer.Response, nil
}

// verdicts sums up each answer as whether it allows, and which constraints it names.
func (w *webhook) verdicts(b *testing.B, reviews []string) (verdicts []string) {
	for _, review := range reviews {
		answer, err := w.ask(review)
		must.Succeed(b, err)
		names := []string{strconv.FormatBool(answer.Allowed)}
		if !answer.Allowed {
			for line := range strings.Lines(answer.Result.Message) {
				if name, _, found := strings.Cut(line, "] "); found && strings.HasPrefix(name, "[") && name != "[checks" {
					names = append(names, name[1:])
				}
			}
		}
		verdicts = append(verdicts, strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), " "))
	}
	return verdicts
}

// cpuPerReview is the server's own processor time, in microseconds, since the load generator shares the cores.
// It is the median of the runs.
func (w *webhook) cpuPerReview(b *testing.B, reviews []string, everyPodNew bool) float64 {
	w.load(b, reviews, everyPodNew, warmTime)
	return median(runs, func(int) float64 {
		before := cpuTime(b, w.process)
		sent := w.load(b, reviews, everyPodNew, runTime)
		return float64((cpuTime(b, w.process) - before).Microseconds()) / float64(sent)
	})
}

func (w *webhook) load(b *testing.B, reviews []string, everyPodNew bool, duration time.Duration) (sent int64) {
	ctx, cancel := context.WithTimeout(b.Context(), duration)
	defer cancel()
	before := w.sent.Load()
	var group errgroup.Group
	for range clients {
		group.Go(func() (err error) {
			for err == nil && ctx.Err() == nil {
				n := w.sent.Add(1)
				identity := strconv.FormatInt(n, 36)
				review := strings.ReplaceAll(reviews[n%int64(len(reviews))], identityMark, identity)
				if everyPodNew {
					review = strings.ReplaceAll(review, contentMark, identity)
				}
				_, err = w.ask(review)
			}
			return err
		})
	}
	must.Succeed(b, group.Wait())
	return w.sent.Load() - before
}

func median(times int, measure func(i int) float64) float64 {
	values := make([]float64, times)
	for i := range values {
		values[i] = measure(i)
	}
	slices.Sort(values)
	return values[times/2]
}

func milliseconds(work func()) float64 {
	started := time.Now()
	work()
	return float64(time.Since(started).Microseconds()) / 1000
}

func proc(b *testing.B, process *child.Process, file string) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", process.PID(), file))
	must.Succeed(b, err)
	return string(text)
}

func cpuTime(b *testing.B, process *child.Process) (total time.Duration) {
	const userTime, systemTime, tick = 11, 12, 10 * time.Millisecond // fields after the command's name
	stat := proc(b, process, "stat")
	for _, field := range strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])[userTime : systemTime+1] {
		ticks, err := strconv.Atoi(field)
		must.Succeed(b, err)
		total += time.Duration(ticks) * tick
	}
	return total
}

// forgetPages has programs read from disk, as an installed one is. The kernel keeps a file that has just
// been linked in large pages, and would count some 30 MiB of it as resident that is never used.
func forgetPages(b *testing.B, paths ...string) {
	for _, path := range paths {
		must.Succeed(b, errors.Join(exec.Command("sync", path).Run(), exec.Command("dd", "if="+path, "iflag=nocache", "count=0").Run()))
	}
}

func peakMiB(b *testing.B, process *child.Process) (mib float64) {
	_, rest, _ := strings.Cut(proc(b, process, "status"), "VmHWM:")
	_, err := fmt.Sscan(rest, &mib)
	must.Succeed(b, err)
	return mib / 1024
}
