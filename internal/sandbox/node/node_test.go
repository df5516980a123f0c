package node_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// stage is a namespace to play in.
type stage struct {
	*sandboxtest.Cluster
	namespace string
}

func newStage(t *testing.T) stage {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	return stage{cluster, cluster.Namespace(t)}
}

// create makes an object, and returns a function that waits until describe says want of it.
func create[T any](t *testing.T, s stage, manifest string, describe func(*T) string) func(want string) {
	t.Helper()
	object := &unstructured.Unstructured{}
	must.Succeed(t, yaml.Unmarshal([]byte(manifest), object))
	resource, err := s.Client.Resolve(t.Context(), object.GroupVersionKind())
	must.Succeed(t, err)
	collection := kubeclient.For[*unstructured.Unstructured](s.Client, resource).In(s.namespace)
	_, err = collection.Create(t.Context(), object)
	must.Succeed(t, err)
	return func(want string) {
		t.Helper()
		sandboxtest.Eventually(t, func() error {
			got := "gone"
			if live, err := collection.Get(t.Context(), object.GetName()); !apierrors.IsNotFound(err) {
				must.Succeed(t, err)
				var typed T
				must.Succeed(t, runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &typed))
				got = describe(&typed)
			}
			if got != want {
				return fmt.Errorf("%s/%s is %q, want %q", object.GetKind(), object.GetName(), got, want)
			}
			return nil
		})
	}
}

func createPod(t *testing.T, s stage, name, spec string) func(want string) {
	t.Helper()
	return create(t, s, fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {%s}}", name, spec), describePod)
}

func describePod(pod *corev1.Pod) string {
	words := []string{string(pod.Status.Phase), pod.Status.Reason}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			words = append(words, "ready")
		} else if c.Type == corev1.PodScheduled {
			words = append(words, c.Reason)
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		for _, state := range []corev1.ContainerState{c.State, c.LastTerminationState} {
			if state.Waiting != nil {
				words = append(words, state.Waiting.Reason)
			} else if state.Terminated != nil {
				words = append(words, fmt.Sprintf("%s=%d", state.Terminated.Reason, state.Terminated.ExitCode))
			}
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func containers(b node.Behaviour) string {
	return fmt.Sprintf("containers: [{name: app, image: %q}]", b.Image())
}

func TestAPodPlaysItsPart(t *testing.T) {
	s := newStage(t)
	never, healthy := "restartPolicy: Never, ", containers(node.Healthy)
	const mounts = "containers: [{name: app, image: nginx, volumeMounts: [{name: v, mountPath: /v}]}]"
	initial := func(b node.Behaviour) string {
		return fmt.Sprintf("initContainers: [{name: setup, image: %q}], %s", b.Image(), healthy)
	}
	for name, c := range map[string]struct{ spec, want, event string }{
		"plain":    {"containers: [{name: app, image: nginx}]", "Running ready", ""},
		"done":     {never + containers(node.Succeed), "Succeeded Completed=0", ""},
		"unready":  {containers(node.Unready), "Running", "Unhealthy"},
		"pending":  {containers(node.Pending), "Pending ContainerCreating", ""},
		"no-image": {containers(node.NoImage), "Pending ImagePullBackOff", "Failed"},
		"never-pull": {
			"containers: [{name: app, image: sandbox-no-image, imagePullPolicy: Never}]", "Pending ErrImageNeverPull", "ErrImageNeverPull",
		},
		"unfilled":      {"containers: [{name: app, image: 'app:${TAG}'}]", "Pending InvalidImageName", "InspectFailed"},
		"crash-loop":    {containers(node.Crash), "Running CrashLoopBackOff Error=1", "BackOff"},
		"crash":         {never + containers(node.Crash), "Failed Error=1", ""},
		"oom-loop":      {containers(node.OutOfMemory), "Running CrashLoopBackOff OOMKilled=137", "BackOff"},
		"oom":           {never + containers(node.OutOfMemory), "Failed OOMKilled=137", ""},
		"evicted":       {containers(node.Evict), "Failed Evicted", "Evicted"},
		"unschedulable": {containers(node.Unschedulable), "Pending Unschedulable", "FailedScheduling"},
		"init":          {initial(node.Healthy), "Running ready Completed=0", ""},
		"init-crash":    {initial(node.Crash), "Pending CrashLoopBackOff Error=1 PodInitializing", "BackOff"},
		"sidecar":       {"initContainers: [{name: proxy, image: envoy, restartPolicy: Always}], " + healthy, "Running ready", ""},
		"no-volume":     {"volumes: [{name: v, secret: {secretName: absent}}], " + mounts, "Pending ContainerCreating", "FailedMount"},
		"optional":      {"volumes: [{name: v, secret: {secretName: absent, optional: true}}], " + mounts, "Running ready", ""},
		"no-claim": {
			"volumes: [{name: v, persistentVolumeClaim: {claimName: absent}}], " + healthy, "Pending Unschedulable", "FailedScheduling",
		},
	} {
		t.Run(name, func(t *testing.T) {
			createPod(t, s, name, c.spec)(c.want)
			events, err := kubeclient.For[*corev1.Event](s.Client, kubeclient.Events).In(s.namespace).
				Collect(t.Context(), kubeclient.ListOptions{FieldSelector: "involvedObject.name=" + name})
			must.Succeed(t, err)
			var reasons []string
			for _, event := range events {
				reasons = append(reasons, event.Reason)
			}
			if got := strings.Join(reasons, " "); got != c.event {
				t.Errorf("events are %q, want %q", got, c.event)
			}
		})
	}
}

func TestTheNamespaceSteersAPodThroughItsLife(t *testing.T) {
	s := newStage(t)
	becomes := createPod(t, s, "web", "containers: [{name: app, image: sandbox-no-image, envFrom: [{secretRef: {name: keys}}]}]")
	becomes("Pending ImagePullBackOff")
	s.Play(t, s.namespace, node.Healthy)
	becomes("Pending CreateContainerConfigError")
	create[corev1.Secret](t, s, "{apiVersion: v1, kind: Secret, metadata: {name: keys}}", nil)
	becomes("Running ready")
	s.Play(t, s.namespace, node.Evict, "app")
	becomes("Failed Evicted Error=137")
	must.Succeed(t,
		kubeclient.For[*corev1.Pod](s.Client, kubeclient.Pods).In(s.namespace).Delete(t.Context(), "web", kubeclient.DeleteOptions{}))
	becomes("gone")
}

func TestTheRealControllersRollPodsUp(t *testing.T) {
	s := newStage(t)
	workload := func(kind, extra string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {%s selector: {matchLabels: {app: %[2]s}},
			template: {metadata: {labels: {app: %[2]s}}, spec: {%[4]s}}}}`, kind, strings.ToLower(kind), extra, containers(node.Healthy))
	}
	job := func(b node.Behaviour, restart string) func(string) {
		return create(t, s, fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s-%s}, spec: {backoffLimit: 0, "+
			"template: {spec: {restartPolicy: %s, %s}}}}",
			b, strings.ToLower(restart), restart, containers(b)), func(j *batchv1.Job) string {
			if n := len(j.Status.Conditions); n > 0 {
				return string(j.Status.Conditions[n-1].Type)
			}
			return ""
		})
	}
	deployment := create(t, s, workload("Deployment", "replicas: 2,"), func(d *appsv1.Deployment) string {
		return fmt.Sprint(d.Status.AvailableReplicas)
	})
	daemons := create(t, s, workload("DaemonSet", ""), func(d *appsv1.DaemonSet) string { return fmt.Sprint(d.Status.NumberAvailable) })
	stateful := create(t, s, workload("StatefulSet", `replicas: 2, volumeClaimTemplates: [{metadata: {name: data},
		spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],`), func(d *appsv1.StatefulSet) string {
		return fmt.Sprint(d.Status.ReadyReplicas)
	})
	good, bad, looping := job(node.Healthy, "Never"), job(node.Crash, "Never"), job(node.Crash, "OnFailure")
	deployment("2")
	daemons("1")
	stateful("2")
	good("Complete")
	bad("Failed")
	looping("Failed")

	namespaces := kubeclient.For[*metav1.PartialObjectMetadata](s.Client, kubeclient.Namespaces)
	must.Succeed(t, namespaces.Delete(t.Context(), s.namespace, kubeclient.DeleteOptions{}))
	sandboxtest.Eventually(t, func() error {
		if _, err := namespaces.Get(t.Context(), s.namespace); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the namespace is not gone (error: %w)", err)
		}
		return nil
	})
}

func TestClaimsBindAtOnceOrWithTheirPod(t *testing.T) {
	s := newStage(t)
	claim := func(name, class string) func(string) {
		return create(t, s, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
			spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, class),
			func(c *corev1.PersistentVolumeClaim) string { return string(c.Status.Phase) })
	}
	late, prompt := claim("late", node.LateBindingClass), claim("prompt", "gp3")
	prompt("Bound")
	late("Pending")
	createPod(t, s, "db", "volumes: [{name: v, persistentVolumeClaim: {claimName: late}}], "+containers(node.Healthy))("Running ready")
	late("Bound")
	s.Play(t, s.namespace, node.Lost)
	prompt("Lost")
}

func TestLoadBalancersGetAnAddress(t *testing.T) {
	s := newStage(t)
	service := create(t, s, "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}",
		func(s *corev1.Service) (addresses string) {
			for _, a := range s.Status.LoadBalancer.Ingress {
				addresses += a.IP + "/" + a.Hostname
			}
			return addresses
		})
	ingress := create(t, s, "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {rules: [{host: a.example.com}]}}",
		func(i *networkingv1.Ingress) (addresses string) {
			for _, a := range i.Status.LoadBalancer.Ingress {
				addresses += a.IP + "/" + a.Hostname
			}
			return addresses
		})
	both := func(want string) { service(want); ingress(want) }
	both(node.DefaultAddress + "/")
	s.Annotate(t, s.namespace, node.AddressAnnotation, "lb.example.com")
	both("/lb.example.com")
	s.Play(t, s.namespace, node.Pending)
	both("")
}

func TestThePodProxyReachesOnlyARoutedPort(t *testing.T) {
	s := newStage(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "you asked for ", r.URL.Path)
	}))
	defer server.Close()
	s.Route(t, s.namespace, 8080, server.Listener.Addr().(*net.TCPAddr).Port)
	createPod(t, s, "web", containers(node.Healthy))("Running ready")

	for port, want := range map[int]string{8080: "you asked for /hello", 9090: "502"} {
		path, err := kubeclient.Pods.Path(s.namespace, "web:"+strconv.Itoa(port), "proxy", "hello")
		must.Succeed(t, err)
		response, err := s.Client.Do(t.Context(), kubeclient.Request{Path: path, Once: true})
		must.Succeed(t, err)
		body, err := io.ReadAll(response.Body)
		must.Succeed(t, err)
		must.Succeed(t, response.Body.Close())
		if !strings.Contains(string(body), want) {
			t.Errorf("port %d answers %s, want %q", port, body, want)
		}
	}
}
