package ready_test

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/kube/ready"
)

// clock matches a time of day, such as T12:20. The apply is at T12:00.
var clock = regexp.MustCompile(`T\d\d:\d\d`)

func dated(text string) string { return clock.ReplaceAllString(text, "'2027-01-01${0}:00Z'") }

func warning(reason, message, first, last string) string {
	return fmt.Sprintf("\n@Event e\ntype: Warning\ninvolvedObject: {uid: a, fieldPath: 'spec.containers{app}'}\n"+
		"reason: %s\nmessage: %s\nfirstTimestamp: %s\nlastTimestamp: %s", reason, message, first, last)
}

func podWith(conditions, container string) string {
	return "@Pod a, of: new\nstatus: {conditions: [" + conditions + "], containerStatuses: [{name: app, " + container + "}]}"
}

const (
	backingOff = "state: {waiting: {reason: ImagePullBackOff}}"
	creating   = "state: {waiting: {reason: ContainerCreating}}"
	crashLoop  = "state: {waiting: {reason: CrashLoopBackOff}}, "
	never      = -1

	pastDeadline = "@Deployment.apps web\nspec: {progressDeadlineSeconds: 600}\nstatus: {observedGeneration: 2, " +
		"conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]}\n@ReplicaSet.apps new, of: web\n"
)

// minuteOfFailure is the first minute after the apply at which the first object has failed.
func minuteOfFailure(t *testing.T, text string, grace ready.Grace) int {
	t.Helper()
	all := objects(t, dated(text))
	for minute := range 120 {
		judge := judgeAfter(t, time.Duration(minute)*time.Minute, all[1:])
		judge.Grace = grace
		if judge.Object(all[0]).State == ready.Failed {
			return minute
		}
	}
	return never
}

func TestAGracePeriodCountsFromWhenItsTroubleBegan(t *testing.T) {
	for name, c := range map[string]struct {
		objects string
		want    int
	}{
		"an image that outlasts the sixth retry": {podWith("", backingOff), 12},
		"a pull after a long wait for a node":    {podWith("{type: PodScheduled, status: 'True', lastTransitionTime: T12:20}", backingOff), 32},
		"a pull after a long init container":     {podWith("{type: Initialized, status: 'True', lastTransitionTime: T12:20}", backingOff), 32},
		"a slow pull that then fails": {
			podWith("", backingOff) + warning("Failed", "Failed to pull image a", "T12:15", "T12:16") +
				warning("Failed", "Failed to pull image b", "T12:17", "T12:26"), 27},
		"trouble from before the apply": {podWith("", backingOff) + warning("Failed", "Failed to pull", "T11:00", "T12:00"), 12},
		"a replacement that finds no node": {
			podWith("{type: PodScheduled, status: 'False', reason: Unschedulable, lastTransitionTime: T12:40}", ""), 45},
		"a Secret that is missed after a slow pull": {
			podWith("", "state: {waiting: {reason: CreateContainerConfigError, message: no Secret}}") +
				warning("Failed", "Failed to pull", "T12:01", "T12:05") + warning("Failed", "no Secret", "T12:10", "T12:11"), 13},
		"a first crash": {podWith("", "state: {terminated: {exitCode: 1, startedAt: T12:08, finishedAt: T12:09}}"), 12},
		"a crash loop, however recent its last crash": {
			podWith("", crashLoop+"restartCount: 5, lastState: {terminated: {exitCode: 1, startedAt: T12:30, finishedAt: T12:30}}") +
				warning("BackOff", "restarting", "T12:09", "T12:30"), 12},
		"a crash after a long run": {
			podWith("", crashLoop+"restartCount: 5, lastState: {terminated: {exitCode: 1, startedAt: T12:05, finishedAt: T12:50}}") +
				warning("BackOff", "restarting", "T12:01", "T12:04"), 53},
		"a volume":                     {podWith("", creating) + warning("FailedMount", "why", "T12:06", "T12:08"), 9},
		"a node that gets no network":  {podWith("", creating) + warning("FailedCreatePodSandBox", "why", "T12:04", "T12:30"), 9},
		"a new node, then a slow pull": {podWith("", creating) + warning("FailedCreatePodSandBox", "why", "T12:04", "T12:06"), never},
		"a volume that has since come": {
			podWith("{type: PodReadyToStartContainers, status: 'True'}", creating) + warning("FailedMount", "why", "T12:00", "T12:00"), never},
		"a quota that fills up": {"@Job.batch a" + warning("FailedCreate", "why", "T12:20", "T12:21"), 21},
		"a gateway that breaks": {
			"@Gateway.gateway.networking.k8s.io a\nstatus: {conditions: [{type: Programmed, status: 'False', lastTransitionTime: T12:30}]}", 35},
	} {
		if got := minuteOfFailure(t, c.objects, ready.Grace{}); got != c.want {
			t.Errorf("%s: failed in minute %d, want %d", name, got, c.want)
		}
	}
}

func TestAProgressDeadlineDoesNotCutAGracePeriodShort(t *testing.T) {
	grace := ready.Grace{Image: &metav1.Duration{Duration: 25 * time.Minute}}
	for container, want := range map[string]int{
		backingOff:                              25,
		"state: {running: {startedAt: T12:21}}": 31, // the image came, and the container never becomes ready
		"state: {running: {startedAt: T11:00}}": 0,
	} {
		if got := minuteOfFailure(t, pastDeadline+podWith("", container), grace); got != want {
			t.Errorf("%s: failed in minute %d, want %d", container, got, want)
		}
	}
}

func TestAWorkloadIsUnreadySinceItLostItsPod(t *testing.T) {
	for _, text := range []string{
		"@Deployment.apps web\nstatus: {conditions: [{type: Available, status: 'False', lastTransitionTime: T15:00}]}",
		"@StatefulSet.apps db\n@Pod p, of: db, creationTimestamp: T15:00",
		"@StatefulSet.apps db\n@Pod stuck, of: db, creationTimestamp: T15:00\n@Pod other, of: db, creationTimestamp: T16:00",
		"@ReplicaSet.apps web\n@Pod p, of: web\nstatus: {conditions: [{type: Ready, status: 'True', lastTransitionTime: T15:00}]}",
		"@Deployment.apps web\nstatus: {conditions: [{type: Available, status: 'True'}, {type: Progressing, reason: NewReplicaSetAvailable}]}" +
			"\n@ReplicaSet.apps new, of: web\n@Pod evicted, of: new, creationTimestamp: T12:00\nstatus: {phase: Failed}" +
			"\n@Pod p, of: new, creationTimestamp: T15:00",
	} {
		all := objects(t, dated(text))
		if got := judgeAfter(t, 4*time.Hour, all[1:]).UnreadySince(all[0]); got.UTC().Hour() != 15 {
			t.Errorf("%s: got %s", text, got)
		}
	}
}
