package harness

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// Gatekeeper is the real program, running on loopback beside a sandbox. Its webhooks are at /v1/admit and /v1/mutate.
type Gatekeeper struct {
	Endpoint
	Certificate loopback.Certificate // it also shows this one to external data providers
	Process     *child.Process

	cluster *sandboxtest.Cluster
}

// gatekeeperPod is never scheduled. It owns the reports that the process writes, which the garbage collector would else remove.
const gatekeeperPod = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: gatekeeper, namespace: gatekeeper-system}}
---
apiVersion: v1
kind: Pod
metadata: {name: gatekeeper, namespace: gatekeeper-system}
spec:
  serviceAccountName: gatekeeper
  schedulingGates: [{name: postern.dev/never}]
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers: [{name: manager, image: gatekeeper, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]
`

// InstallGatekeeper defines Gatekeeper's kinds in a cluster, which must be private, and starts it with all but its audit.
// The apiserver does not call it until [Gatekeeper.Register].
func InstallGatekeeper(t testing.TB, cluster *sandboxtest.Cluster, flags ...string) *Gatekeeper {
	t.Helper()
	for _, part := range gatekeeperParts(t, "Namespace", "CustomResourceDefinition") {
		store(t, cluster, part)
	}
	for _, doc := range must.Get(document.Objects("pod", []byte(gatekeeperPod)))(t) {
		store(t, cluster, doc.Object())
	}
	return StartGatekeeper(t, cluster, append([]string{
		"--operation=webhook", "--operation=mutation-webhook", "--operation=status", "--operation=mutation-status", "--operation=generate",
		"--default-create-vap-for-templates=false", "--default-create-vap-binding-for-constraints=false",
	}, flags...)...)
}

// StartGatekeeper starts one where it is already installed, and waits until it is ready. It is killed after the test.
func StartGatekeeper(t testing.TB, cluster *sandboxtest.Cluster, flags ...string) *Gatekeeper {
	t.Helper()
	dir := t.TempDir()
	g := &Gatekeeper{Certificate: must.Get(loopback.WriteCertificate(dir, "tls"))(t), cluster: cluster}
	g.Client = &http.Client{Transport: &http.Transport{TLSClientConfig: g.Certificate.Trust()}}
	t.Cleanup(g.Client.CloseIdleConnections)

	// Now and then it never becomes ready, and starting again is the cure.
	for range 3 {
		err := g.start(t, dir, flags)
		if err == nil {
			return g
		}
		g.Process.Kill()
		t.Logf("start Gatekeeper: %v", err)
	}
	t.Fatal("Gatekeeper never became ready")
	return nil
}

func (g *Gatekeeper) start(t testing.TB, dir string, flags []string) error {
	port, health := sandboxtest.FreePort(t), loopback.Address(sandboxtest.FreePort(t))
	cmd := exec.Command(sandboxtest.Program(t, programs.Gatekeeper), append([]string{
		"--log-level=ERROR", "--cert-dir=" + dir, "--disable-cert-rotation",
		"--host=127.0.0.1", fmt.Sprint("--port=", port), "--health-addr=" + health,
		// Its Prometheus endpoint cannot be kept to loopback, so metrics go to an exporter that never fires.
		"--metrics-backend=opentelemetry", "--otlp-endpoint=" + loopback.Address(sandboxtest.FreePort(t)), "--otlp-metric-interval=1h",
	}, flags...)...)
	cmd.Env = []string{"KUBECONFIG=" + g.cluster.Kubeconfig, "HOME=" + dir, "POD_NAME=gatekeeper"}
	g.URL, g.Process = "https://"+loopback.Address(port), must.Get(child.Start(cmd))(t)
	stopAfter(t, g.Process, "Gatekeeper")

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return g.Process.Await(ctx, func(ctx context.Context) error {
		reply, err := Endpoint{URL: "http://" + health, Client: g.Client}.send(ctx, http.MethodGet, "/readyz", nil)
		if err == nil && reply.Status != http.StatusOK {
			return errors.New(reply.String())
		}
		return err
	})
}

// Apply stores objects, and waits until Gatekeeper has reported on each of its own, whether it runs it or refuses it.
func (g *Gatekeeper) Apply(t testing.TB, objects ...*unstructured.Unstructured) {
	t.Helper()
	collections := make([]kubeclient.Collection[*unstructured.Unstructured], len(objects))
	for i, o := range objects {
		collections[i] = store(t, g.cluster, o)
	}
	for i, o := range objects {
		if !strings.HasSuffix(o.GroupVersionKind().Group, ".gatekeeper.sh") || o.GetKind() == "SyncSet" {
			continue
		}
		sandboxtest.Eventually(t, func() error {
			stored, err := collections[i].Get(t.Context(), o.GetName())
			if err != nil {
				return err
			}
			for _, report := range object.Maps(stored.Object, "status", "byPod") {
				if fmt.Sprint(report["observedGeneration"]) == fmt.Sprint(stored.GetGeneration()) {
					return nil
				}
			}
			return fmt.Errorf("no report yet on %s %s", o.GetKind(), o.GetName())
		})
	}
}

// Register stores Gatekeeper's own webhook configurations, pointed at this process. The apiserver takes a moment to use them.
func (g *Gatekeeper) Register(t testing.TB) {
	t.Helper()
	for _, configuration := range gatekeeperParts(t, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration") {
		for _, webhook := range object.Maps(configuration.Object, "webhooks") {
			url := g.URL + object.String(webhook, "clientConfig", "service", "path")
			webhook["clientConfig"] = map[string]any{"url": url, "caBundle": base64.StdEncoding.EncodeToString(g.Certificate.PEM)}
			webhook["timeoutSeconds"] = 30 // it fails open, and its own second or three are too few on a busy machine
		}
		store(t, g.cluster, configuration)
	}
}

// GatekeeperSource returns a path within Gatekeeper's Go module.
func GatekeeperSource(t testing.TB, elements ...string) string {
	t.Helper()
	return filepath.Join(must.Get(programs.Gatekeeper.ModuleDir(t.Context()))(t), filepath.Join(elements...))
}

// gatekeeperParts gives the objects of some kinds from Gatekeeper's own manifest.
func gatekeeperParts(t testing.TB, kinds ...string) (parts []*unstructured.Unstructured) {
	file := GatekeeperSource(t, "deploy", "gatekeeper.yaml")
	for _, doc := range must.Get(document.Objects(file, must.Get(os.ReadFile(file))(t)))(t) {
		if slices.Contains(kinds, doc.Object().GetKind()) {
			parts = append(parts, doc.Object())
		}
	}
	return parts
}

// store waits for the object's kind, which may just have been defined.
func store(t testing.TB, cluster *sandboxtest.Cluster, o *unstructured.Unstructured) kubeclient.Collection[*unstructured.Unstructured] {
	t.Helper()
	var resource kubeclient.Resource
	sandboxtest.Eventually(t, func() (err error) {
		resource, err = cluster.Client.Resolve(t.Context(), o.GroupVersionKind())
		return err
	})
	collection := kubeclient.For[*unstructured.Unstructured](cluster.Client, resource).In(o.GetNamespace())
	must.Get(collection.Apply(t.Context(), o, kubeclient.ApplyOptions{FieldManager: "test", Force: true}))(t)
	return collection
}
