package ready_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/ready"
)

// objects reads YAML in which a line "@Kind.group name, more: metadata" starts
// an object at generation 2, whose UID is its name. "of: x" makes x its owner.
func objects(t *testing.T, text string) []*unstructured.Unstructured {
	t.Helper()
	var parsed []*unstructured.Unstructured
	for _, written := range strings.Split("\n"+text, "\n@")[1:] {
		header, body, _ := strings.Cut(written, "\n")
		kind, metadata, _ := strings.Cut(header, " ")
		docs, err := document.Parse("test.yaml", []byte("metadata: {generation: 2, name: "+metadata+"}\n"+body))
		if err != nil {
			t.Fatal(err)
		}
		object := docs[0].Object()
		object.SetGroupVersionKind(schema.ParseGroupKind(kind).WithVersion("v1"))
		fields := object.Object["metadata"].(map[string]any)
		fields["uid"] = fields["name"]
		if owner, owned := fields["of"].(string); owned {
			fields["ownerReferences"] = []any{map[string]any{"uid": owner, "kind": owner, "controller": true}}
		}
		parsed = append(parsed, object)
	}
	return parsed
}

func appendTyped[T any](t *testing.T, list []*T, object *unstructured.Unstructured) []*T {
	t.Helper()
	var value T
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &value); err != nil {
		t.Fatal(err)
	}
	return append(list, &value)
}

func judgeAfter(t *testing.T, elapsed time.Duration, others []*unstructured.Unstructured) ready.Judge {
	t.Helper()
	applied := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	judge := ready.Judge{AppliedAt: applied, Now: applied.Add(elapsed), KroKinds: []schema.GroupKind{{Group: "example.com", Kind: "Stack"}}}
	evidence := &judge.Evidence
	for _, object := range others {
		switch object.GetKind() {
		case "Pod":
			evidence.Pods = appendTyped(t, evidence.Pods, object)
		case "ReplicaSet":
			evidence.ReplicaSets = appendTyped(t, evidence.ReplicaSets, object)
		case "Event":
			evidence.Events = appendTyped(t, evidence.Events, object)
		default:
			evidence.Children = append(evidence.Children, object)
		}
	}
	return judge
}

// An outcome is the state just after the apply, and a day later.
type outcome [2]ready.State

var (
	isReady    = outcome{ready.Ready, ready.Ready}
	waits      = outcome{ready.Provisioning, ready.Provisioning}
	afterGrace = outcome{ready.Provisioning, ready.Failed}
	failsNow   = outcome{ready.Failed, ready.Failed}
)

// In a row, the first object is judged and the rest are evidence.
type row struct {
	objects string
	want    outcome
	reason  string
}

func check(t *testing.T, rows []row) {
	t.Helper()
	for _, row := range rows {
		all := objects(t, row.objects)
		for i, elapsed := range []time.Duration{time.Second, 24 * time.Hour} {
			want := ready.Verdict{State: row.want[i], Reason: row.reason}
			if got := judgeAfter(t, elapsed, all[1:]).Object(all[0]); got != want {
				t.Errorf("%s\nafter %s:\n got %v\nwant %v", row.objects, elapsed, got, want)
			}
		}
	}
}

func stuck(reason string) string {
	return "\nstatus: {containerStatuses: [{name: app, state: {waiting: {reason: " + reason + ", message: why}}}]}"
}

func TestPodReasons(t *testing.T) {
	var rows []row
	for want, reasons := range map[outcome]string{
		failsNow: "InvalidImageName ErrImageNeverPull",
		afterGrace: "ErrImagePull ImagePullBackOff RegistryUnavailable ImageInspectError CreateContainerConfigError " +
			"CreateContainerError RunContainerError PostStartHookError",
	} {
		for reason := range strings.FieldsSeq(reasons) {
			rows = append(rows, row{"@Pod a" + stuck(reason), want, `container "app": ` + reason + ": why"})
		}
	}
	const mountFailed = "\n@Event e\ntype: Warning\ninvolvedObject: {uid: a}\nreason: FailedMount\nmessage: no Secret"
	check(t, append(rows, []row{
		{"@Pod a" + stuck("ContainerCreating"), waits, "Pending"},
		{"@Pod a" + stuck("ContainerCreating") + mountFailed, afterGrace, "FailedMount: no Secret"},
		{"@Pod a\nstatus: {phase: Running, containerStatuses: [{state: {running: {}}}]}" + mountFailed, waits, "Running"},
		{"@Pod a\nstatus: {conditions: [{type: PodScheduled, status: 'False', reason: SchedulingGated}]}", waits, "Pending"},
		{"@Pod a\nstatus: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: no cpu}]}", afterGrace,
			"Unschedulable: no cpu"},
		{"@Pod a\nstatus: {initContainerStatuses: [{name: setup, state: {waiting: {reason: CrashLoopBackOff}}, " +
			"lastState: {terminated: {exitCode: 137, reason: OOMKilled, message: log}}}]}",
			afterGrace, `init container "setup": CrashLoopBackOff: exit code 137 (OOMKilled)`},
		{"@Pod a\nstatus: {containerStatuses: [{name: app, state: {running: {}}, lastState: {terminated: {exitCode: 1}}}]}", afterGrace,
			`container "app": exit code 1`},
		{"@Pod a\nstatus: {phase: Failed, reason: Evicted, message: no disk}", failsNow, "Evicted: no disk"},
		{"@Pod a\nstatus: {phase: Succeeded}", isReady, ""},
		{"@Pod a\nstatus: {phase: Running, conditions: [{type: Ready, status: 'True'}]}", isReady, ""},
	}...))
}

func TestGraceIsConfigurable(t *testing.T) {
	pod := objects(t, "@Pod a"+stuck("ErrImagePull"))[0]
	for grace, want := range map[time.Duration]ready.State{0: ready.Failed, time.Hour: ready.Failed, time.Hour + 1: ready.Provisioning} {
		judge := judgeAfter(t, time.Hour, nil)
		judge.Grace.Image = &metav1.Duration{Duration: grace}
		if got := judge.Object(pod).State; got != want {
			t.Errorf("with a grace of %s: %s", grace, got)
		}
	}
}

func TestWorkloads(t *testing.T) {
	deployment := func(status string) string {
		return "@Deployment.apps web, annotations: {deployment.kubernetes.io/revision: '2'}\nstatus: {" + status + "}" +
			"\n@ReplicaSet.apps old, of: web, annotations: {deployment.kubernetes.io/revision: '1'}" +
			"\n@ReplicaSet.apps new, of: web, annotations: {deployment.kubernetes.io/revision: '2'}"
	}
	const (
		one       = "replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: 'True'}]"
		rolling   = "observedGeneration: 2, replicas: 2, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1"
		refused   = "\n@Event e\ntype: Warning\ninvolvedObject: {uid: Job}\nreason: FailedCreate\nmessage: over quota"
		failedPod = "\n@Pod p, of: Job\nstatus: {phase: Failed, containerStatuses: [{name: app, state: {terminated: {exitCode: 3}}}]}"
		unseen    = "its controller has not seen the latest change"
	)
	check(t, []row{
		{deployment("observedGeneration: 2, " + one), isReady, ""},
		{deployment("observedGeneration: 1, " + one), waits, unseen},
		{deployment(one), waits, unseen},
		{deployment("observedGeneration: 2, replicas: 1") + "\nstatus: {availableReplicas: 1}",
			waits, "1 of 1 ready: its controller has not yet called the rollout complete"},
		{deployment(rolling) + "\n@Pod p, of: new" + stuck("ErrImagePull"), afterGrace, `0 of 1 ready: container "app": ErrImagePull: why`},
		{deployment(rolling) + "\n@Pod p, of: old" + stuck("InvalidImageName"), waits, "0 of 1 ready"},
		{deployment("observedGeneration: 2, conditions: [{type: ReplicaFailure, status: 'True', reason: FailedCreate, message: denied}]"),
			afterGrace, "0 of 1 ready: FailedCreate: denied"},
		{deployment(rolling+", conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]") + "\n@Pod p, of: new" +
			stuck("InvalidImageName"),
			failsNow, `0 of 1 ready: ProgressDeadlineExceeded: container "app": InvalidImageName: why`},

		{"@StatefulSet.apps db\nstatus: {observedGeneration: 2, replicas: 1, readyReplicas: 1, updatedReplicas: 1}", isReady, ""},
		{"@StatefulSet.apps db\nstatus: {observedGeneration: 2, replicas: 1, readyReplicas: 1}", waits, "0 of 1 updated"},
		{"@StatefulSet.apps db\nspec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}\n" +
			"status: {observedGeneration: 2, replicas: 3, readyReplicas: 3, updatedReplicas: 1}", isReady, ""},
		{"@StatefulSet.apps db\nspec: {updateStrategy: {type: OnDelete}}\nstatus: {observedGeneration: 2, replicas: 1}", waits, "0 of 1 ready"},
		{"@StatefulSet.apps db\nstatus: {observedGeneration: 2, updateRevision: b}\n@Pod p, of: db, labels: {controller-revision-hash: a}" +
			stuck("ErrImagePull"),
			afterGrace, `0 of 1 ready: a pod of an earlier revision holds up the rollout: container "app": ErrImagePull: why`},
		{"@DaemonSet.apps d\nstatus: {observedGeneration: 2, desiredNumberScheduled: 1, currentNumberScheduled: 1, " +
			"updatedNumberScheduled: 1, numberReady: 1, numberAvailable: 1}", isReady, ""},
		{"@DaemonSet.apps d\nstatus: {observedGeneration: 2, desiredNumberScheduled: 1, currentNumberScheduled: 1, numberReady: 1, " +
			"numberAvailable: 1}", waits, "0 of 1 ready"},
		{"@ReplicationController r\nspec: {replicas: 1}\nstatus: {observedGeneration: 2}\n@Pod p, of: r" + stuck("InvalidImageName"), failsNow,
			`0 of 1 ready: container "app": InvalidImageName: why`},

		{"@Job.batch Job\nstatus: {active: 1}", waits, "0 of 1 completed"},
		{"@Job.batch Job\nstatus: {conditions: [{type: Complete, status: 'True'}]}", isReady, ""},
		{"@Job.batch Job" + refused, afterGrace, "0 of 1 completed: FailedCreate: over quota"},
		{"@Job.batch Job" + failedPod, waits, `0 of 1 completed: retrying: container "app": exit code 3`},
		{"@Job.batch Job\nstatus: {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}" + failedPod, failsNow,
			`BackoffLimitExceeded: container "app": exit code 3`},
	})
}

func TestOtherKinds(t *testing.T) {
	const route = "@HTTPRoute.gateway.networking.k8s.io r\nspec: {parentRefs: [{name: edge}]}"
	parent := func(resolved string) string {
		return route + "\nstatus: {parents: [{parentRef: {name: edge}, conditions: [{type: Accepted, status: 'True'}, {type: ResolvedRefs, " +
			resolved + "}]}]}"
	}
	check(t, []row{
		{"@ConfigMap a", isReady, ""},
		{"@ConfigMap a, deletionTimestamp: '2027-01-01T00:00:00Z'", waits, "being deleted"},
		{"@HorizontalPodAutoscaler.autoscaling a\nstatus: {observedGeneration: 1}", isReady, ""},
		{"@Service a\nspec: {type: LoadBalancer}", isReady, ""},
		{"@PersistentVolumeClaim a\nstatus: {phase: Pending}", isReady, "not bound yet"},
		{"@PersistentVolumeClaim a\nstatus: {phase: Lost}", failsNow, "Lost: its volume is gone"},
		{"@CustomResourceDefinition.apiextensions.k8s.io a", waits, "not established yet"},
		{"@CustomResourceDefinition.apiextensions.k8s.io a\nstatus: {conditions: [{type: Established, status: 'True'}]}", isReady, ""},
		{"@CustomResourceDefinition.apiextensions.k8s.io a\nstatus: {conditions: [{type: NamesAccepted, status: 'False', message: in use}]}",
			failsNow, "NamesAccepted is False: in use"},
		{route, afterGrace, "waiting for a gateway controller to accept it"},
		{parent("status: 'True'"), isReady, ""},
		{parent("status: 'False', reason: BackendNotFound"), afterGrace, "parent edge: ResolvedRefs is False: BackendNotFound"},
		{"@Gateway.gateway.networking.k8s.io a", afterGrace, "waiting for the condition Programmed"},
		{"@Widget.example.com a", isReady, ""},
		{"@Widget.example.com a\nstatus: {conditions: [{type: Ready, status: 'True', observedGeneration: '2'}]}", isReady, ""},
		{"@Widget.example.com a\nstatus: {conditions: [{type: Ready, status: 'True', observedGeneration: '1'}]}", waits,
			"its controller has not seen the latest change"},
		{"@Widget.example.com a\nstatus: {conditions: [{type: Reconciling, status: 'True'}]}", waits, "Reconciling is True"},
		{"@Widget.example.com a\nstatus: {conditions: [{type: Stalled, status: 'True', message: why}]}", failsNow, "Stalled is True: why"},
		{"@Widget.example.com a, annotations: {postern.dev/ready-when: status.phase=Up}\nstatus: {phase: Down}", waits,
			`status.phase is "Down", not "Up"`},
		{"@Widget.example.com a, annotations: {postern.dev/ready-when: condition=Synced}\n" +
			"status: {conditions: [{type: Synced, status: 'True'}]}", isReady, ""},
		{"@Job.batch a, annotations: {postern.dev/ready-when: exists}", isReady, ""},
		{"@Job.batch a, annotations: {postern.dev/ready-when: soon}", failsNow,
			`postern.dev/ready-when must be "exists", "condition=TYPE" or "status.FIELD=VALUE"`},
	})
}

func TestKro(t *testing.T) {
	const (
		definition = "@ResourceGraphDefinition.kro.run a"
		rejected   = "\nstatus: {conditions: [{type: GraphAccepted, status: 'False', message: bad CEL, observedGeneration: 2}]}"
		active     = "@Stack.example.com shop\nstatus: {state: ACTIVE}"
		silent     = "kro has not looked at it; is its controller running?"
	)
	check(t, []row{
		{definition, afterGrace, silent},
		{definition + "\nstatus: {conditions: [{type: Ready, status: 'True', observedGeneration: 2}]}", isReady, ""},
		{definition + "\nstatus: {state: Active, conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", afterGrace,
			"its controller has not seen the latest change"},
		{definition + rejected, failsNow, "GraphAccepted is False: bad CEL"},
		{definition + "\nspec: {resources: [{template: {apiVersion: kro.run/v1alpha1}}]}" + rejected, afterGrace,
			"GraphAccepted is False: bad CEL"},
		{"@Stack.example.com shop", afterGrace, silent},
		{active, isReady, ""},
		{active + "\n@Job.batch j, labels: {kro.run/instance-id: shop}", waits, "Job/j: 0 of 1 completed"},
		{active + "\n@Job.batch j, labels: {kro.run/instance-id: other}", isReady, ""},
		{active + "\n@App.kro.run inner, labels: {kro.run/instance-id: shop}\nstatus: {state: ACTIVE}\n" +
			"@PersistentVolumeClaim c, labels: {kro.run/instance-id: inner}\nstatus: {phase: Lost}",
			failsNow, "App/inner: PersistentVolumeClaim/c: Lost: its volume is gone"},
		{"@App.kro.run a\nstatus: {state: ERROR, conditions: [{type: Ready, status: 'False', message: forbidden}]}", afterGrace,
			"kro reports ERROR: forbidden"},
		{"@App.kro.run a\nstatus: {state: IN_PROGRESS, conditions: [{type: Ready, status: 'False', " +
			"message: 'resource reconciliation failed: awaiting job'}]}", waits, "kro reports IN_PROGRESS: awaiting job"},
	})
}

func TestNeeds(t *testing.T) {
	for text, want := range map[string]ready.Lists{
		"@Service a\n@Widget.example.com b": {},
		"@Job.batch a":                      {Pods: true, Events: true},
		"@Pod a\n@Deployment.apps b":        {Pods: true, ReplicaSets: true, Events: true},
	} {
		if got := ready.Needs(objects(t, text)...); got != want {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}
