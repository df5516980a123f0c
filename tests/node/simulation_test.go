package node_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/object"
	simulated "postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness/realnode"
)

// A scene is one manifest for both nodes. The real one runs it, and the simulated one plays what its annotations say.
type scene struct {
	// play and playInit are the behaviours of the object and of its init container.
	play, playInit simulated.Behaviour
	manifest       string
	// want is part of what both must report, so that they cannot agree merely because nothing has happened yet.
	want string
}

const (
	busybox = "name: app, image: '" + realnode.BusyBoxImage + "'"
	sleeps  = busybox + ", command: [sleep, inf]"
	exits0  = busybox + ", command: ['true']"
	exits1  = busybox + ", command: ['false']"
	absent  = "name: app, image: 'localhost/absent:1'"
	never   = "restartPolicy: Never"
)

func pod(container string, fields ...string) string {
	fields = append(fields, "terminationGracePeriodSeconds: 1", "containers: [{"+container+"}]")
	return "{apiVersion: v1, kind: Pod, spec: {" + strings.Join(fields, ", ") + "}}"
}

func initContainer(container string) string {
	return "initContainers: [{" + strings.Replace(container, "name: app", "name: setup", 1) + "}]"
}

func job(container, restartPolicy string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, spec: {backoffLimit: 0, template: {spec: {restartPolicy: %s, containers: [{%s}]}}}}",
		restartPolicy, container)
}

func claim(fields string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}, " +
		fields + "}}"
}

var scenes = map[string]scene{
	"healthy": {manifest: pod(sleeps), want: "Ready=True"},
	"run":     {play: simulated.Run, manifest: job(sleeps, "Never"), want: "0 of 1 completed"},
	"succeed": {play: simulated.Succeed, manifest: pod(exits0, never), want: "phase Succeeded"},
	"restart": {play: simulated.Succeed, manifest: pod(exits0), want: "CrashLoopBackOff"},
	"unready": {
		play: simulated.Unready, want: "statuscode: 503",
		manifest: pod(busybox + `, readinessProbe: {httpGet: {port: 80}, periodSeconds: 1, initialDelaySeconds: 1},
			command: [nc, -ll, -p, "80", -e, sh, -c, 'read -r _; printf "HTTP/1.0 503 Busy\r\nContent-Length: 0\r\n\r\n"; sleep 1']`),
	},
	"no-image":      {play: simulated.NoImage, manifest: pod(absent), want: "ImagePullBackOff"},
	"never-pull":    {play: simulated.NoImage, manifest: pod(absent + ", imagePullPolicy: Never"), want: "NeverPull"},
	"invalid-image": {manifest: pod("name: app, image: 'app:${TAG}'"), want: "InvalidImageName"},
	"crash":         {play: simulated.Crash, manifest: pod(exits1, never), want: "phase Failed"},
	"crash-loop":    {play: simulated.Crash, manifest: pod(exits1), want: "CrashLoopBackOff"},
	"unschedulable": {play: simulated.Unschedulable, manifest: pod(sleeps + ", resources: {requests: {cpu: 900}}"), want: "Insufficient cpu"},
	"init":          {manifest: pod(sleeps, initContainer(exits0)), want: "Ready=True"},
	"init-loop":     {playInit: simulated.Crash, manifest: pod(sleeps, initContainer(exits1)), want: "CrashLoopBackOff"},
	"init-crash":    {playInit: simulated.Crash, manifest: pod(sleeps, initContainer(exits1), never), want: "phase Failed"},
	"sidecar":       {manifest: pod(sleeps, initContainer(sleeps+", restartPolicy: Always")), want: "Ready=True"},
	"no-secret":     {manifest: pod(sleeps + ", envFrom: [{secretRef: {name: absent}}]"), want: "CreateContainerConfigError"},
	"no-key": {
		manifest: pod(sleeps + ", env: [{name: A, valueFrom: {configMapKeyRef: {name: kube-root-ca.crt, key: absent}}}]"), want: "find key",
	},
	"no-volume": {
		manifest: pod(sleeps+", volumeMounts: [{name: v, mountPath: /v}]", "volumes: [{name: v, secret: {secretName: absent}}]"),
		want:     "FailedMount",
	},
	"no-network": {
		play: simulated.NoNetwork, want: "FailedCreatePodSandBox",
		manifest: pod(sleeps, "securityContext: {sysctls: [{name: net.ipv4.ip_local_port_range, value: nonsense}]}"),
	},
	"unused-volume": {manifest: pod(sleeps, "volumes: [{name: v, secret: {secretName: absent}}]"), want: "Ready=True"},
	"no-claim":      {manifest: pod(sleeps, "volumes: [{name: v, persistentVolumeClaim: {claimName: absent}}]"), want: "Unschedulable"},
	"job":           {manifest: job(exits0, "Never"), want: "verdict ready"},
	"job-crash":     {play: simulated.Crash, manifest: job(exits1, "Never"), want: "exit code 1"},
	"job-loop":      {play: simulated.Crash, manifest: job(exits1, "OnFailure"), want: "BackoffLimitExceeded"},
	"claim-pending": {play: simulated.Pending, manifest: claim("storageClassName: '', volumeName: absent"), want: "phase Pending"},
	"balancer-pending": {
		play: simulated.Pending, want: "has an address: false",
		manifest: "{apiVersion: v1, kind: Service, spec: {type: LoadBalancer, ports: [{port: 80}]}}",
	},
	"ingress": {
		manifest: "{apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {rules: [{host: scene.example.com}]}}",
		want:     "has an address: true",
	},
}

// A stage is a namespace on one of the nodes.
type stage struct {
	*sandboxtest.Cluster
	namespace string
}

func newStages(t *testing.T) (onNode, inSandbox stage) {
	node, sandbox := realnode.Shared(t), sandboxtest.Shared(t)
	return stage{node.Cluster, node.Namespace(t)}, stage{sandbox, sandbox.Namespace(t)}
}

// A subject is one object on a stage.
type subject struct {
	stage
	collection kubeclient.Collection[*unstructured.Unstructured]
	name       string
}

func (s stage) create(t *testing.T, name string, c scene) subject {
	t.Helper()
	made := &unstructured.Unstructured{}
	must.Succeed(t, yaml.Unmarshal([]byte(c.manifest), made))
	made.SetName(name)
	annotations := map[string]string{simulated.PlayAnnotation: string(c.play), simulated.PlayAnnotation + ".setup": string(c.playInit)}
	made.SetAnnotations(annotations)
	if made.GetKind() == "Job" {
		must.Succeed(t, unstructured.SetNestedStringMap(made.Object, annotations, "spec", "template", "metadata", "annotations"))
	}
	resource := must.Get(s.Client.Resolve(t.Context(), made.GroupVersionKind()))(t)
	collection := kubeclient.For[*unstructured.Unstructured](s.Client, resource)
	if resource.Namespaced {
		collection = collection.In(s.namespace)
	}
	must.Get(collection.Create(t.Context(), made))(t)
	return subject{stage: s, collection: collection, name: name}
}

// expectSame waits for a moment at which the simulated node reports what the real one does. A real pod passes through other states too.
func expectSame(t *testing.T, onNode, inSandbox subject, want string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		got := onNode.describe(t)
		if diff := cmp.Diff(got, inSandbox.describe(t)); diff != "" {
			onNode.touch(t)
			return fmt.Errorf("-real +simulated:\n%s", diff)
		}
		if !strings.Contains(strings.Join(got, "\n"), want) {
			return fmt.Errorf("want %q in %q", want, got)
		}
		return nil
	})
}

// touch changes an annotation, and gives the kubelet time to notice. Left alone, it reports a back-off up to 90 seconds late.
func (s subject) touch(t *testing.T) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"example.com/touched": %q}}}`, time.Now())
	must.Get(s.collection.Patch(t.Context(), s.name, types.MergePatchType, patch))(t)
	time.Sleep(2 * time.Second)
}

// No container can run out of memory or be evicted on the real node, which enforces no limits. So oom and evict are not here.
// It starts some twenty pods at once, so it does not run beside the other tests.
func TestTheSimulatedNodeReportsWhatARealOneDoes(t *testing.T) {
	onNode, inSandbox := newStages(t)
	var watchers sync.WaitGroup
	for name, c := range scenes {
		a, b := onNode.create(t, name, c), inSandbox.create(t, name, c)
		// These only wait, so they do not take up the slots of parallel tests.
		watchers.Go(func() { t.Run(name, func(t *testing.T) { expectSame(t, a, b, c.want) }) })
	}
	watchers.Wait()
}

func TestASimulatedClaimIsBoundAndLostAsARealOneIs(t *testing.T) {
	t.Parallel()
	onNode, inSandbox := newStages(t)
	volume := onNode.create(t, onNode.namespace, scene{manifest: `{apiVersion: v1, kind: PersistentVolume,
		spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, hostPath: {path: /run/volume}}}`})
	bound := scene{manifest: claim("storageClassName: '', volumeName: " + volume.name)}
	a, b := onNode.create(t, "data", bound), inSandbox.create(t, "data", bound)
	expectSame(t, a, b, "phase Bound")

	must.Succeed(t, volume.collection.Delete(t.Context(), volume.name, kubeclient.DeleteOptions{}))
	must.Get(volume.collection.Patch(t.Context(), volume.name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`)))(t)
	inSandbox.Play(t, inSandbox.namespace, simulated.Lost)
	expectSame(t, a, b, "phase Lost")
}

// ownWording matches the parts of a message that are up to the container runtime or the scheduler's plugins.
var ownWording = regexp.MustCompile(`(pulling image "[^"]+"|Insufficient cpu\.|"absent" not found|create pod sandbox).*`)

// describe gives the object's status without times and ids, and what Postern makes of it.
func (s subject) describe(t *testing.T) []string {
	t.Helper()
	live := must.Get(s.collection.Get(t.Context(), s.name))(t)
	now := time.Now()
	inspector := inspect.Inspector{Client: s.Client, Namespace: s.namespace, Now: now}
	verdict := must.Get(inspector.Judge(t.Context(), inspect.Subject{Live: live, AppliedAt: now}))(t)[0]
	reason := strings.ReplaceAll(ownWording.ReplaceAllString(verdict.Reason, "$1"), s.namespace, "NAMESPACE")
	lines := []string{
		fmt.Sprintf("verdict %s: %s", verdict.State, reason),
		fmt.Sprint("has an address: ", object.Value(live.Object, "status", "loadBalancer", "ingress") != nil),
		fmt.Sprint("phase ", object.Value(live.Object, "status", "phase")),
	}
	if live.GetKind() != "Pod" {
		return lines
	}
	var typed corev1.Pod
	must.Succeed(t, runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &typed))
	return append(lines, describePod(typed.Status)...)
}

func describePod(status corev1.PodStatus) (lines []string) {
	compared := []corev1.PodConditionType{
		corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady,
	}
	for _, c := range status.Conditions {
		if slices.Contains(compared, c.Type) {
			lines = append(lines, fmt.Sprintf("condition %s=%s %s", c.Type, c.Status, c.Reason))
		}
	}
	slices.Sort(lines)
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		lines = append(lines, fmt.Sprintf("%s: ready %t, %s, before that %s", c.Name, c.Ready, describeState(c.State),
			describeState(c.LastTerminationState)))
	}
	return lines
}

func describeState(state corev1.ContainerState) string {
	switch {
	case state.Running != nil:
		return "running"
	case state.Waiting != nil:
		return "waiting with " + state.Waiting.Reason
	case state.Terminated != nil:
		return fmt.Sprintf("ended with %s and %d", state.Terminated.Reason, state.Terminated.ExitCode)
	}
	return "nothing"
}
