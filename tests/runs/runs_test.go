package runs_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/runner"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

func TestEveryJobOfARunGoesOnceToItsOnePod(t *testing.T) {
	f := newFixture(t, plainRunner)
	api := f.Serve(t).Endpoint

	var callers sync.WaitGroup
	for i := range 8 {
		callers.Go(func() {
			reply, err := api.Try(t, http.MethodPost, "/v1/runs/build-7/jobs", words(fmt.Sprint("job-", i%2)))
			if err != nil || reply.Status/100 != 2 {
				t.Errorf("got %s, %v", reply, err)
			}
		})
	}
	callers.Wait()
	for _, id := range []string{"job-0", "job-1"} {
		submit(t, api, "build-7", words(id)).Expect(t, http.StatusOK, id)
		awaitJob(t, api, "build-7", id, runner.Succeeded).Expect(t, http.StatusOK, `"words":3`)
	}
	first := f.expectPods(t, 1)[0]
	sandboxtest.Eventually(t, func() error {
		if log := f.runner.Output(); strings.Count(log, "starting job") != 2 {
			return fmt.Errorf("the runner did not start exactly two jobs:\n%s", log)
		}
		return nil
	})
	api.Call(t, http.MethodGet, "/v1/runs/build-7/jobs/unknown", nil).Expect(t, http.StatusNotFound, "no such job")

	api.Call(t, http.MethodDelete, "/v1/runs/build-7", nil).Expect(t, http.StatusOK, `"existed":true`)
	f.expectPods(t, 0)
	api.Call(t, http.MethodGet, "/v1/runs/build-7/jobs/job-0", nil).Expect(t, http.StatusOK, `"failed"`, "Gone")
	api.Call(t, http.MethodDelete, "/v1/runs/never-was", nil).Expect(t, http.StatusOK, `"existed":false`)

	submit(t, api, "build-7", words("again")).Expect(t, http.StatusOK)
	if f.expectPods(t, 1)[0].UID == first.UID {
		t.Error("a released run got its old pod back")
	}
}

func TestAJobIsDoneOnLambdaAcrossColdStarts(t *testing.T) {
	f := newFixture(t, plainRunner)
	lambda := f.Lambda(t)
	submit(t, lambda.Endpoint, "ci:42", words("count")).Expect(t, http.StatusOK)
	lambda.Restart(t)
	awaitJob(t, lambda.Endpoint, "ci:42", "count", runner.Succeeded).Expect(t, http.StatusOK, `"words":3`)
}

func TestASlowPodAsksTheCallerToRepeat(t *testing.T) {
	f := newFixture(t, plainRunner)
	f.admin.Play(t, f.namespace, node.Unschedulable)
	api := f.Serve(t, "--request-timeout", "4s").Endpoint

	reply := api.Call(t, http.MethodPost, "/v1/runs/slow/jobs", words("a")).Expect(t, http.StatusAccepted, `"pending"`)
	if reply.Header.Get("Retry-After") == "" {
		t.Error("the 202 has no Retry-After")
	}
	awaitJob(t, api, "slow", "a", runner.Pending)
	f.admin.Play(t, f.namespace, node.Healthy)
	patient := f.Serve(t).Endpoint // a busy machine may need more than 4 seconds to hand the job over
	submit(t, patient, "slow", words("a")).Expect(t, http.StatusOK)
}

func TestAPodThatCannotStartFailsEarlyWithItsReason(t *testing.T) {
	f := newFixture(t, `
  image: {namespace: %[1]s, image: example.com/sandbox-no-image:1, startTimeout: 12s}
  secret: {namespace: %[1]s, image: example.com/runner:1, envFromSecrets: [absent]}
  crash: {namespace: %[1]s, image: example.com/sandbox-crash:1}
  slow: {namespace: %[1]s, image: example.com/sandbox-pending:1, startTimeout: 2s}
  account: {namespace: %[1]s, image: example.com/runner:1, serviceAccount: absent}
`)
	api := f.Serve(t).Endpoint
	for name, want := range map[string]struct {
		status int
		reason string
	}{
		"image":   {http.StatusConflict, "ImagePullBackOff"},
		"secret":  {http.StatusConflict, `CreateContainerConfigError: secret \"absent\" not found`},
		"crash":   {http.StatusConflict, "Error: the runner exited with code 1"},
		"slow":    {http.StatusConflict, "it did not start within 2s"},
		"account": {http.StatusServiceUnavailable, `serviceaccount \"absent\" not found`},
	} {
		submit(t, api, name, map[string]string{"jobId": "a", "runner": name}).Expect(t, want.status, want.reason)
	}
}

func TestADeadPodGivesAFailedJobAndIsNotReplaced(t *testing.T) {
	f := newFixture(t, plainRunner)
	api := f.Serve(t).Endpoint
	for behaviour, reason := range map[node.Behaviour]string{
		node.Evict:       "Evicted: The node was low on resource: memory",
		node.OutOfMemory: "OOMKilled: the runner exited with code 137",
	} {
		run := string(behaviour)
		submit(t, api, run, words("a")).Expect(t, http.StatusOK)
		f.annotate(t, run, node.PlayAnnotation, string(behaviour))
		awaitJob(t, api, run, "a", runner.Failed).Expect(t, http.StatusOK, reason)
		submit(t, api, run, words("a")).Expect(t, http.StatusConflict, reason)
	}
}

func TestAPodThatNeverGoesDoesNotKeepItsCallerForEver(t *testing.T) {
	f := newFixture(t, "  default: {namespace: %[1]s, image: example.com/sandbox-pending:1, startTimeout: 1s}")
	api := f.Serve(t).Endpoint
	setFinalizers := func(list string) {
		patch := []byte(`{"metadata":{"finalizers":` + list + `}}`)
		_, err := f.pods.Patch(t.Context(), runner.PodName(f.Module, "stuck"), types.MergePatchType, patch)
		must.Succeed(t, err)
	}
	submit(t, api, "stuck", words("a")).Expect(t, http.StatusConflict, "release the run")
	setFinalizers(`["example.com/hold"]`)
	defer setFinalizers("null")
	api.Call(t, http.MethodDelete, "/v1/runs/stuck", nil).Expect(t, http.StatusOK)
	submit(t, api, "stuck", words("a")).Expect(t, http.StatusConflict, "Terminating: the run's previous pod has not gone within 1s")
}

func TestARunnerThatDoesNotAnswerIsAnErrorNotAVerdict(t *testing.T) {
	f := newFixture(t, plainRunner)
	api := f.Serve(t).Endpoint
	submit(t, api, "quiet", words("a")).Expect(t, http.StatusOK)
	f.runner.Kill()
	api.Call(t, http.MethodGet, "/v1/runs/quiet/jobs/a", nil).Expect(t, http.StatusServiceUnavailable, "did not reach the runner")
}

func TestARunKeepsItsRunner(t *testing.T) {
	f := newFixture(t, plainRunner)
	elsewhere := f.admin.Namespace(t)
	f.grant(t, elsewhere)
	f.WriteFile(t, "postern.yaml",
		fmt.Sprintf("runners:\n  big: {namespace: %s, image: big}\n  default: {namespace: %s, image: small}", f.namespace, elsewhere))
	api := f.Serve(t).Endpoint

	submit(t, api, "r", `{"jobId": "a", "runner": "big"}`).Expect(t, http.StatusOK)
	submit(t, api, "r", `{"jobId": "b"}`).Expect(t, http.StatusOK)
	submit(t, api, "r", `{"jobId": "c", "runner": "default"}`).Expect(t, http.StatusConflict, `from the runner \"big\"`)
	submit(t, api, "s", `{"jobId": "a", "runner": "huge"}`).Expect(t, http.StatusBadRequest, "there are: big, default")
	f.expectPods(t, 1)
}

func TestBadInputMakesNoPod(t *testing.T) {
	f := newFixture(t, plainRunner)
	api := f.Serve(t).Endpoint
	for body, cause := range map[string]string{
		``:                              "line 1",
		"{\n\"jobId\": \n}":             "line 3",
		`["a"]`:                         "must be a JSON object",
		`{"JobID": "a"}`:                "needs a jobId",
		`{"jobId": 7}`:                  "jobId must be a string",
		`{"jobId": "a", "kind": {}}`:    "kind must be a string",
		`{"jobId": "../../../secrets"}`: "must be 1 to 128",
	} {
		api.Call(t, http.MethodPost, "/v1/runs/r/jobs", body).Expect(t, http.StatusBadRequest, cause)
	}
	api.Call(t, http.MethodPost, "/v1/runs/r/jobs", strings.Repeat(" ", 1<<20+1)).Expect(t, http.StatusRequestEntityTooLarge)
	for _, id := range []string{"%2E%2E", "a%2F..%2Fb", "a%3Fwatch=1", "a%252Fb", "a%20b", strings.Repeat("a", 129)} {
		api.Call(t, http.MethodPost, "/v1/runs/"+id+"/jobs", words("a")).Expect(t, http.StatusBadRequest, "the run id")
		api.Call(t, http.MethodGet, "/v1/runs/r/jobs/"+id, nil).Expect(t, http.StatusBadRequest, "the job id")
		api.Call(t, http.MethodDelete, "/v1/runs/"+id, nil).Expect(t, http.StatusBadRequest, "the run id")
	}
	api.Token = "wrong"
	api.Call(t, http.MethodPost, "/v1/runs/r/jobs", words("a")).Expect(t, http.StatusUnauthorized)
	f.expectPods(t, 0)
}

func TestAPodThatPosternDidNotMakeIsLeftAlone(t *testing.T) {
	f := newFixture(t, plainRunner)
	api := f.Serve(t).Endpoint
	submit(t, api, "mine", words("a")).Expect(t, http.StatusOK)
	mine := f.expectPods(t, 1)[0]
	_, err := f.pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: runner.PodName(f.Module, "taken")},
		Spec:       corev1.PodSpec{Containers: mine.Spec.Containers, SecurityContext: mine.Spec.SecurityContext},
	})
	must.Succeed(t, err)

	submit(t, api, "taken", words("b")).Expect(t, http.StatusConflict, "Postern did not make it")
	api.Call(t, http.MethodGet, "/v1/runs/taken/jobs/a", nil).Expect(t, http.StatusOK, "Gone")
	api.Call(t, http.MethodDelete, "/v1/runs/taken", nil).Expect(t, http.StatusOK, `"existed":false`)

	f.annotate(t, "mine", "postern.dev/format", "2")
	api.Call(t, http.MethodDelete, "/v1/runs/mine", nil).Expect(t, http.StatusConflict, `format \"2\"`)
	api.Call(t, http.MethodPost, "/v1/tick", nil).Expect(t, http.StatusOK)
	f.expectPods(t, 2)
}

func TestTickReapsOnlyAbandonedRuns(t *testing.T) {
	f := newFixture(t, plainRunner)
	api := f.Serve(t, "--tick-interval", "0").Endpoint
	for _, run := range []string{"abandoned", "polled"} {
		submit(t, api, run, words("a")).Expect(t, http.StatusOK)
		f.annotate(t, run, "postern.dev/expires-at", "2020-01-01T00:00:00Z")
	}
	submit(t, api, "fresh", words("a")).Expect(t, http.StatusOK)
	awaitJob(t, api, "polled", "a", runner.Succeeded)

	f.Run(t, "tick").Expect(t, 0, "abandoned", "reaped")
	for _, pod := range f.expectPods(t, 2) {
		if strings.Contains(pod.Name, "abandoned") {
			t.Errorf("%s is still there", pod.Name)
		}
	}
}

func (f fixture) annotate(t *testing.T, run, key, value string) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
	_, err := f.pods.Patch(t.Context(), runner.PodName(f.Module, run), types.MergePatchType, patch)
	must.Succeed(t, err)
}
