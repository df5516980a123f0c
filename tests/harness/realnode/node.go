package realnode

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

const ingressAddress = Address + ":80"

// [Main] sets one of these before any test runs.
var (
	prepared       parts
	errUnavailable = errors.New("the package's TestMain does not call realnode.Main")
)

var started = sync.OnceValues(func() (*daemons, error) { return startDaemons(prepared) })

// A Node is the cluster, as its administrator sees it. The tests run on the node, so they reach pods and Services directly.
//
// All tests of the package share it, at once. So a test takes namespaces and a module name of its own. The node has
// only this machine's processors to offer, so pods should request next to no CPU. It has no default StorageClass.
type Node struct{ *sandboxtest.Cluster }

// Shared returns the package's node, which the first call starts.
func Shared(t testing.TB) *Node {
	t.Helper()
	if prepared.Dir == "" {
		sandboxtest.Missing(t, "%v", errUnavailable)
	}
	d, err := started()
	must.Succeed(t, err)
	for name, process := range d.running {
		select {
		case <-process.Done():
			t.Fatalf("%s has ended:\n%s", name, tail(process.Output()))
		default:
		}
	}
	return &Node{Cluster: sandboxtest.Connect(t, d.admin)}
}

// Ingress returns a site as a browser reaches it through Traefik. The URL is like http://shop.example.com, and is never looked up.
func (n *Node) Ingress(t testing.TB, url string) harness.Endpoint {
	transport := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, ingressAddress)
	}}
	t.Cleanup(transport.CloseIdleConnections)
	return harness.Endpoint{URL: url, Client: &http.Client{Transport: transport, Timeout: sandboxtest.Patience}}
}

// AwaitPage waits until a GET through Traefik answers 200 with the text.
func (n *Node) AwaitPage(t testing.TB, url, text string) {
	t.Helper()
	site := n.Ingress(t, url)
	sandboxtest.Eventually(t, func() error {
		reply, err := site.Try(t, http.MethodGet, "", nil)
		if err == nil && (reply.Status != http.StatusOK || !strings.Contains(reply.Body, text)) {
			return fmt.Errorf("%s: want %q, got %s", url, text, reply)
		}
		return err
	})
}

// ServiceAddress returns the IP address and first port of a Service.
func (n *Node) ServiceAddress(t testing.TB, namespace, name string) string {
	t.Helper()
	service := must.Get(kubeclient.For[*corev1.Service](n.Client, kubeclient.Services).In(namespace).Get(t.Context(), name))(t)
	return net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(service.Spec.Ports[0].Port)))
}

// Pods lists the pods of a namespace that match a label selector, which may be empty.
func (n *Node) Pods(t testing.TB, namespace, selector string) []*corev1.Pod {
	t.Helper()
	pods := kubeclient.For[*corev1.Pod](n.Client, kubeclient.Pods).In(namespace)
	return must.Get(pods.Collect(t.Context(), kubeclient.ListOptions{LabelSelector: selector}))(t)
}

// LogOnFailure logs a namespace's warnings and the end of its containers' logs, if the test fails.
func (n *Node) LogOnFailure(t testing.TB, namespace string) {
	sandboxtest.Cleanup(t, func(ctx context.Context) error {
		if !t.Failed() {
			return nil
		}
		files, _ := filepath.Glob("/var/log/pods/" + namespace + "_*/*/*.log") // fails only on a bad pattern
		for _, file := range files {
			text, _ := os.ReadFile(file) // the pod may just have gone
			t.Logf("%s:\n%s", file, tail(string(text)))
		}
		events := kubeclient.For[*corev1.Event](n.Client, kubeclient.Events).In(namespace)
		warnings, err := events.Collect(ctx, kubeclient.ListOptions{FieldSelector: "type=Warning"})
		for _, event := range warnings {
			t.Logf("%s/%s: %s: %s", event.InvolvedObject.Kind, event.InvolvedObject.Name, event.Reason, event.Message)
		}
		return err
	})
}

func tail(text string) string { return text[max(0, len(text)-2000):] }
