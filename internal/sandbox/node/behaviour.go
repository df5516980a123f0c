package node

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These annotations steer the node. Each is read from the object, and else from its namespace.
const (
	// PlayAnnotation names a [Behaviour]. On its own it covers a pod's main containers; with
	// ".NAME" after it, the container or init container of that name.
	PlayAnnotation = "sandbox.postern.dev/play"
	// AddressAnnotation is the IP address or hostname that a LoadBalancer Service or an Ingress gets.
	AddressAnnotation = "sandbox.postern.dev/address"

	portAnnotation = "sandbox.postern.dev/port."
)

// PortAnnotation returns the key whose value is the loopback port that answers, in a pod's or
// a Service's place, when the apiserver connects to the given port of it.
func PortAnnotation(port int) string { return portAnnotation + strconv.Itoa(port) }

// Behaviour is what the node pretends has happened.
type Behaviour string

// The behaviours. Those that end a pod cannot be taken back; the rest can.
const (
	Healthy       Behaviour = "healthy"       // the default: a Job's or an init container succeeds, any other runs
	Run           Behaviour = "run"           // runs, is ready and never ends
	Succeed       Behaviour = "succeed"       // exits with 0
	Unready       Behaviour = "unready"       // runs and fails its readiness probe
	Pending       Behaviour = "pending"       // a container is never created, a claim never bound, an address never given
	NoImage       Behaviour = "no-image"      // ImagePullBackOff
	NoNetwork     Behaviour = "no-network"    // FailedCreatePodSandBox, as on a node that has just joined
	InvalidImage  Behaviour = "invalid-image" // InvalidImageName
	Crash         Behaviour = "crash"         // exits with 1: a crash loop or a failed pod, by the restart policy
	OutOfMemory   Behaviour = "oom"           // as Crash, with OOMKilled and 137
	Evict         Behaviour = "evict"         // the pod is evicted
	Unschedulable Behaviour = "unschedulable" // the pod finds no node
	Lost          Behaviour = "lost"          // a claim loses its volume
	Manual        Behaviour = "manual"        // the node leaves the status for you to write
)

var behaviours = []Behaviour{
	Healthy, Run, Succeed, Unready, Pending, NoImage, NoNetwork, InvalidImage, Crash, OutOfMemory, Evict, Unschedulable, Lost, Manual,
}

// Image returns an image that behaves so, unless an annotation says otherwise. So does any
// other image with "sandbox-" and the behaviour in its name or tag.
func (b Behaviour) Image() string { return "example.com/sandbox-" + string(b) + ":1" }

// annotations reads the annotations that steer the node, from an object and from its namespace.
type annotations struct{ object, namespace metav1.Object }

// lookup returns the first of the keys that the object has, or else that the namespace has.
func (a annotations) lookup(keys ...string) string {
	for _, source := range []metav1.Object{a.object, a.namespace} {
		for _, key := range keys {
			if value := source.GetAnnotations()[key]; value != "" {
				return value
			}
		}
	}
	return ""
}

func (a annotations) behaviour() Behaviour { return Behaviour(a.lookup(PlayAnnotation)) }

func (a annotations) ofContainer(c corev1.Container) Behaviour {
	return cmp.Or(Behaviour(a.lookup(PlayAnnotation+"."+c.Name, PlayAnnotation)), imageBehaviour(c.Image))
}

func (a annotations) ofInitContainer(c corev1.Container) Behaviour {
	if named := a.lookup(PlayAnnotation + "." + c.Name); named != "" {
		return Behaviour(named)
	}
	if a.behaviour() != "" {
		return Healthy
	}
	return imageBehaviour(c.Image)
}

// asks reports whether any container of the pod is to behave so.
func (a annotations) asks(pod *corev1.Pod, b Behaviour) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return a.ofContainer(c) == b })
}

func imageBehaviour(image string) Behaviour {
	for _, b := range behaviours {
		if strings.Contains(image, "sandbox-"+string(b)) {
			return b
		}
	}
	// A variable that nobody filled in, most often.
	if strings.ContainsAny(image, " {}$") || strings.HasSuffix(image, ":") {
		return InvalidImage
	}
	return Healthy
}
