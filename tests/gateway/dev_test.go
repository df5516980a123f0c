package gateway_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

var export = regexp.MustCompile(`export (\w+)='(.*)'`)

// startDev returns once `postern dev` has said what to export, and returns that too.
func startDev(t *testing.T, p harness.Postern, flags ...string) (*child.Process, map[string]string) {
	t.Helper()
	dev := p.With("POSTERN_API_TOKEN", "").Start(t, append([]string{"dev"}, flags...)...)
	ctx, cancel := context.WithTimeout(t.Context(), sandboxtest.Patience)
	defer cancel()
	must.Succeed(t, dev.Await(ctx, func(context.Context) error {
		if !strings.Contains(dev.Output(), "Ctrl-C") {
			return errors.New("it has not said that it is ready")
		}
		return nil
	}))
	exports := map[string]string{}
	for _, match := range export.FindAllStringSubmatch(dev.Output(), -1) {
		exports[match[1]] = match[2]
	}
	return dev, exports
}

func interrupt(t *testing.T, dev *child.Process) {
	t.Helper()
	must.Succeed(t, dev.Signal(os.Interrupt))
	must.Succeed(t, dev.Wait())
}

func webhookConfigurations(t *testing.T, p harness.Postern) (count int) {
	t.Helper()
	for _, kind := range []kubeclient.Resource{webhook.Mutating, webhook.Validating} {
		options := kubeclient.ListOptions{LabelSelector: p.Module.Selector()}
		found, err := kubeclient.For[*metav1.PartialObjectMetadata](p.Cluster.Client, kind).Collect(t.Context(), options)
		must.Succeed(t, err)
		count += len(found)
	}
	return count
}

func TestDevInASandboxPrintsAllThatItTakesToUseIt(t *testing.T) {
	t.Parallel()
	plane, err := programs.EnsureControlPlane(t.Context(), os.Stderr)
	must.Succeed(t, err)
	p := harness.New(t).With("PATH", filepath.Dir(plane.ControllerManager)+":"+filepath.Dir(plane.APIServer)+":"+filepath.Dir(plane.Etcd))
	// Nothing listens there, so the tick below would fail if it left the sandbox.
	nobody := loopback.Address(sandboxtest.FreePort(t))
	hub := forgetest.New(t, forge.GitHub)
	repo := hub.Repo("acme/shop")
	commit := repo.Commit(forgetest.Files{"a.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: a}}"})
	repo.Open(1, forgetest.PullState{Commit: commit}).Say(forgetest.Maintainer, "/postern help")
	p.WriteFile(t, "postern.yaml", fmt.Sprintf("clusters: {real: {server: 'https://%s'}}\nforges: {hub: %s}\n"+
		"blueprints: {shop: {cluster: real, forge: hub, repo: acme/shop}}\n", nobody, must.Get(json.Marshal(hub.Config))(t)))
	dev, exports := startDev(t, p, append(examplePolicies(t), "--policies", "cluster://", "--sandbox", "--listen", "127.0.0.1:0")...)

	cluster, err := kubeclient.FromKubeconfig("", exports["KUBECONFIG"])
	must.Succeed(t, err)
	expectPodsJudged(t, cluster, "default")
	client, err := kubeclient.New(cluster)
	must.Succeed(t, err)
	sandboxtest.Eventually(t, func() error { // until the namespace has its service account
		_, err := kubeclient.For[*corev1.Pod](client, kubeclient.Pods).In("kube-system").Create(t.Context(), newPod("agent", true))
		return err
	})

	shell := harness.New(t).With("POSTERN_API_TOKEN", "")
	for name, value := range exports {
		shell = shell.With(name, value)
	}
	shell.With("KUBECONFIG", "").Run(t, "tick", "-o", "json").Expect(t, 0, `"ok": true`)
	sandboxtest.Eventually(t, func() error {
		if listed := shell.With("KUBECONFIG", "").Run(t, "status"); !strings.Contains(listed.Stdout, "acme/shop#1") {
			return errors.New(listed.String())
		}
		return nil
	})
	if hub.Writes() > 0 {
		t.Errorf("the sandbox wrote to the forge %d times", hub.Writes())
	}

	interrupt(t, dev)
	for _, name := range []string{"KUBECONFIG", "POSTERN_GATEWAY_CA"} {
		if _, err := os.Stat(exports[name]); err == nil {
			t.Errorf("%s is left behind", exports[name])
		}
	}
}

func TestDevOnAClusterFollowsASavedPolicyAndRemovesItsWebhooks(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	judged, other := p.Cluster.Namespace(t), p.Cluster.Namespace(t)
	policy := func(kind string) {
		p.WriteFile(t, "policies/no.rego", fmt.Sprintf("# METADATA\n# custom:\n#   match: {kinds: [%s]}\n"+
			"package none\n\ndeny contains \"no %[1]s today\"\n", kind))
	}
	createSecret := func(namespace string) error {
		_, err := kubeclient.For[*corev1.Secret](p.Cluster.Client.DryRun(), kubeclient.Secrets).In(namespace).
			Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "keys"}})
		return err
	}
	policy("Pod")
	address := loopback.Address(sandboxtest.FreePort(t))
	dev, _ := startDev(t, p, "--policies", "policies", "--namespace", judged, "--listen", address, "--url", "https://"+address)
	must.Succeed(t, createSecret(judged))

	policy("Secret")
	sandboxtest.Eventually(t, func() error {
		if err := createSecret(judged); !strings.Contains(fmt.Sprint(err), "no Secret today") {
			return fmt.Errorf("a Secret is not denied (error: %w)", err)
		}
		return nil
	})
	must.Succeed(t, createSecret(other))

	before := webhookConfigurations(t, p)
	interrupt(t, dev)
	if after := webhookConfigurations(t, p); before != 2 || after != 0 {
		t.Errorf("there were %d webhook configurations, and after the exit %d; want 2 and 0", before, after)
	}
}

func TestDevSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	dev := []string{"dev", "--listen", "127.0.0.1:0"}
	nobody := "https://" + loopback.Address(sandboxtest.FreePort(t))
	p.Run(t, append(dev, "--namespace", p.Cluster.Namespace(t), "--url", nobody)...).Expect(t, 3, "the cluster cannot reach the gateway")
	if left := webhookConfigurations(t, p); left != 0 {
		t.Errorf("%d webhook configurations are left", left)
	}

	alone := harness.New(t).With("PATH", "")
	alone.Run(t, append(dev, "--url", "http://127.0.0.1:1")...).Expect(t, 2, "must look like https://")
	alone.Run(t, dev...).Expect(t, 3, "no cluster is configured", "--sandbox")
	alone.Run(t, append(dev, "--sandbox")...).Expect(t, 3, "kube-controller-manager is not installed")
}
