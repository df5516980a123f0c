package runner

import (
	"fmt"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault"
)

func TestValidateNamesEveryMistake(t *testing.T) {
	err := Runners{
		"fine": {Namespace: "runs", Image: "runner:1"},
		"Bad":  {Port: 70000, Labels: map[string]string{"postern.dev/module": "x", "team": "a b"}, Env: map[string]string{"PORT": "1"}},
	}.Validate()
	const want = `runners: the name "Bad" must be lower-case letters, digits and hyphens
runners.Bad.namespace: "" is not the name of a namespace
runners.Bad.image: it is required
runners.Bad.port: 70000 is not a port
runners.Bad.labels: "postern.dev/module" is Postern's own
runners.Bad.labels: team=a b is not a valid label
runners.Bad.env: Postern sets PORT itself`
	if fmt.Sprint(err) != want {
		t.Errorf("got\n%v\nwant\n%s", err, want)
	}
}

func TestPodNamesAreValidAndDistinct(t *testing.T) {
	long := strings.Repeat("a", 127)
	seen := map[string]bool{PodName("other", "my.run"): true}
	for _, run := range []string{"my.run", "my_run", "MY.RUN", long + "1", long + "2", "7"} {
		name := PodName("postern", run)
		if seen[name] || len(validation.IsDNS1123Label(name)) > 0 {
			t.Errorf("the run %s gets the name %s, which is taken or invalid", run, name)
		}
		seen[name] = true
	}
}

// The sandbox cannot show these: they need a kubelet, a drain or the passing of time.
func TestStateOfAPod(t *testing.T) {
	const (
		young      = "metadata: {creationTimestamp: '2030-01-01T11:59:00Z'}, "
		old        = "metadata: {creationTimestamp: '2030-01-01T11:00:00Z'}, "
		leaving    = "metadata: {deletionTimestamp: '2030-01-01T12:00:30Z'}, "
		started    = "containerStatuses: [{name: runner, state: {running: {startedAt: '2030-01-01T11:00:05Z'}}}]"
		backingOff = "containerStatuses: [{name: runner, state: {waiting: {reason: ImagePullBackOff}}}]"
		noNode     = "status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: no room.}]}"
	)
	unreadySince := func(clock string) string {
		return fmt.Sprintf("status: {conditions: [{type: Ready, status: 'False', lastTransitionTime: '2030-01-01T%sZ'}], %s}", clock, started)
	}
	for name, c := range map[string]struct {
		pod  string
		want state
	}{
		"a first failed pull may pass": {
			young + "status: {containerStatuses: [{name: runner, state: {waiting: {reason: ErrImagePull}}}]}", state{Pending, "ErrImagePull"}},
		"and so may the back-off after it": {young + "status: {" + backingOff + "}", state{Pending, "ImagePullBackOff"}},
		"but not four failed pulls": {
			old + "status: {" + backingOff + "}", state{Failed, "ImagePullBackOff"}},
		"an autoscaler gets time": {young + noNode, state{Pending, "Unschedulable: no room"}},
		"but not for ever":        {old + noNode, state{Failed, "Unschedulable: no room; it did not start within 10m0s"}},
		"it never listened": {
			old + unreadySince("11:00:00"), state{Failed, "NotReady: nothing listens on port 8080; it did not start within 10m0s"}},
		"it was ready, and is now busy": {old + unreadySince("11:58:00"), state{status: Running}},
		"a drain": {
			leaving + "status: {conditions: [{type: DisruptionTarget, status: 'True', message: 'Eviction API: evicting'}]}",
			state{Failed, "Evicted: Eviction API: evicting"}},
		"its lifetime is over": {
			old + "status: {phase: Failed, reason: DeadlineExceeded, message: too long}", state{Failed, "DeadlineExceeded: too long"}},
		"an injected sidecar outlives it": {
			old + "status: {phase: Running, containerStatuses: [{name: runner, state: {terminated: {reason: OOMKilled, exitCode: 137}}}, " +
				"{name: mesh, state: {running: {}}}]}",
			state{Failed, "OOMKilled: the runner exited with code 137"}},
	} {
		var pod corev1.Pod
		if err := yaml.UnmarshalStrict([]byte("{"+c.pod+"}"), &pod); err != nil {
			t.Fatal(err)
		}
		if got := (Runner{}).stateOf(&pod, time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestARunnersAnswerIsJudged(t *testing.T) {
	for name, c := range map[string]struct {
		status int
		body   string
		want   fault.Kind
	}{
		"accepted":              {202, ` {"jobId": "a"}`, ""},
		"a page":                {200, "<html>", fault.Unavailable},
		"a list":                {200, "[]", fault.Unavailable},
		"too long":              {200, `{"log": "` + strings.Repeat("x", MaxAnswer) + `"}`, fault.Unavailable},
		"a redirect":            {302, "", fault.Unavailable},
		"no such job":           {404, "no such job", fault.NotFound},
		"no such pod":           {404, `{"kind": "Status", "apiVersion": "v1", "message": "pods not found"}`, fault.Unavailable},
		"busy":                  {429, "", fault.Overloaded},
		"not the caller's auth": {401, "", fault.Unavailable},
	} {
		if err := checkAnswer(c.status, []byte(c.body)); fault.KindOf(err) != c.want {
			t.Errorf("%s: got %v, want the kind %q", name, err, c.want)
		}
	}
}

func FuzzParseSubmission(f *testing.F) {
	for _, seed := range []string{
		`{"jobId": "a", "n": 1e400}`, `{"jobId": ".."}`, `{"jobId": "a/../b"}`, `{"jobId": "a%2Fb"}`, `{"jobId": "a\n"}`,
		`{"JOBID": "a"}`, `null`, `[`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		job, err := parseSubmission(body)
		if err != nil {
			if fault.KindOf(err) != fault.Invalid {
				t.Errorf("%v is not the caller's fault", err)
			}
			return
		}
		if path.Dir(path.Join("/jobs", job.JobID)) != "/jobs" || url.PathEscape(job.JobID) != job.JobID {
			t.Errorf("the id %q does not stay in its place in a path", job.JobID)
		}
	})
}

func TestAnIdleTimeoutOfDecadesDoesNotOverflow(t *testing.T) {
	var r Runner
	r.IdleTimeout.Duration = 1_000_000 * time.Hour
	epoch := time.Unix(0, 0).UTC()
	if got, want := r.expiry(epoch), epoch.Add(1_100_000*time.Hour).Format(time.RFC3339); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
