package logs

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/ready"
)

var (
	shortNames = map[string]string{
		"po": "pod", "deploy": "deployment", "rs": "replicaset", "sts": "statefulset", "ds": "daemonset", "cj": "cronjob",
		"svc": "service", "ing": "ingress", "pvc": "persistentvolumeclaim",
	}
	// Controllers name what they make after its owner, which saves listing ReplicaSets and Jobs.
	replicaSetName   = regexp.MustCompile(`^ReplicaSet/(.+)-[a-z0-9]{5,10}$`)
	scheduledJobName = regexp.MustCompile(`^Job/(.+)-\d{8,}$`)
)

// A run is a container whose lines have not been read yet.
type run struct {
	Container
	started bool
}

// A choice is what a query is about.
type choice struct {
	runs   []run
	events []*corev1.Event
}

func (r Reader) choose(query Query, pods []*corev1.Pod, events []*corev1.Event) (chosen choice, err error) {
	// The newest go first, since they are of the last push.
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	var subjects, containers []string
	for _, pod := range pods {
		if query.Object != "" && !matches(query.Object, lineage(pod)...) {
			continue
		}
		subjects = append(subjects, "Pod/"+pod.Name)
		for _, status := range containerStatuses(pod) {
			containers = append(containers, status.Name)
			if query.Container == "" || query.Container == status.Name {
				chosen.runs = append(chosen.runs, r.runOf(pod, status, query))
			}
		}
	}
	for _, event := range events {
		subject := subjectOf(event)
		ofObject := query.Object != "" && (slices.Contains(subjects, subject) || matches(query.Object, withOwner(subject)...))
		if ofObject || query.Object == "" && event.Type == corev1.EventTypeWarning {
			chosen.events = append(chosen.events, event)
		}
	}

	following := query.Cursor != "" // what is followed may be gone for a moment
	switch {
	case query.Object != "" && !following && len(subjects)+len(chosen.events) == 0 && !matches(query.Object, r.Objects...):
		return choice{}, fault.NotFound.Errorf("there is no object %.80q; name one as KIND/NAME, such as deployment/web", query.Object)
	case !following && len(containers) > 0 && len(chosen.runs) == 0:
		known := strings.Join(slices.Compact(slices.Sorted(slices.Values(containers))), ", ")
		return choice{}, fault.NotFound.Errorf("there is no container %.80q; there are: %s", query.Container, known)
	case query.Object == "" && slices.ContainsFunc(chosen.runs, func(candidate run) bool { return candidate.Failing }):
		chosen.runs = slices.DeleteFunc(chosen.runs, func(candidate run) bool { return !candidate.Failing })
	}
	return chosen, nil
}

// runOf picks a container's run: the one that was asked for, or with no object named the one that crashed.
func (r Reader) runOf(pod *corev1.Pod, status corev1.ContainerStatus, query Query) run {
	state, last := status.State, status.LastTerminationState.Terminated
	recent := last != nil && (state.Waiting != nil || state.Running != nil && r.Now.Sub(last.FinishedAt.Time) < ready.BackoffReset)
	crashed := recent && last.ExitCode != 0
	chosen := run{Container: Container{Pod: pod.Name, Name: status.Name, Lines: []Line{}}}
	chosen.Failing = crashed || isFailing(status)

	// Between two runs the last one is all there is. A follower has read it already, and wants the one that has begun since.
	chosen.Previous = query.Previous || last != nil && state.Waiting != nil || crashed && query.Object == "" && query.Cursor == ""
	if chosen.Previous {
		state = status.LastTerminationState
	}
	chosen.State = describe(state)
	chosen.started = state.Running != nil || state.Terminated != nil
	return chosen
}

func isFailing(status corev1.ContainerStatus) bool {
	switch state := status.State; {
	case state.Terminated != nil:
		return state.Terminated.ExitCode != 0
	case state.Waiting != nil:
		return state.Waiting.Reason != "PodInitializing" && state.Waiting.Reason != "ContainerCreating"
	}
	return !status.Ready
}

func describe(state corev1.ContainerState) string {
	switch {
	case state.Running != nil:
		return "running"
	case state.Terminated != nil:
		return fmt.Sprintf("exit code %d (%s)", state.Terminated.ExitCode, cmp.Or(state.Terminated.Reason, "no reason given"))
	case state.Waiting != nil:
		return "waiting (" + state.Waiting.Reason + ")"
	}
	return "it has had no such run"
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// lineage names a pod and the objects that it comes from, each as Kind/name.
func lineage(pod *corev1.Pod) []string {
	objects := []string{"Pod/" + pod.Name}
	if owner := metav1.GetControllerOf(pod); owner != nil {
		objects = append(objects, withOwner(owner.Kind+"/"+owner.Name)...)
	}
	return objects
}

func withOwner(object string) []string {
	if match := replicaSetName.FindStringSubmatch(object); match != nil {
		return []string{object, "Deployment/" + match[1]}
	}
	if match := scheduledJobName.FindStringSubmatch(object); match != nil {
		return []string{object, "CronJob/" + match[1]}
	}
	return []string{object}
}

// matches reports whether NAME or KIND/NAME, spelt as for kubectl, is one of the objects.
func matches(wanted string, objects ...string) bool {
	wantedKind, wantedName, hasKind := strings.Cut(strings.ToLower(wanted), "/")
	if !hasKind {
		wantedName = wantedKind
	}
	wantedKind, _, _ = strings.Cut(wantedKind, ".")
	return slices.ContainsFunc(objects, func(object string) bool {
		kind, name, _ := strings.Cut(strings.ToLower(object), "/")
		return name == wantedName && (!hasKind || wantedKind == kind || wantedKind == kind+"s" || shortNames[wantedKind] == kind)
	})
}
