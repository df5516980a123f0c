package compatibility_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// A world is a cluster, a forge with one pull request, and a Postern that is configured by testdata/files. The cluster is its own,
// since the module's name is part of stored names and hashes, and so must be the same in every run.
type world struct {
	postern harness.Postern
	cluster *sandboxtest.Cluster
	forge   *forgetest.Forge
	pull    *forgetest.Pull
}

func settings(text string) forgetest.Files {
	return forgetest.Files{"deploy/settings.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {text: " + text + "}}"}
}

func newWorld(t *testing.T, binary string) world {
	t.Helper()
	w := world{forge: forgetest.New(t, forge.GitHub)}
	w.cluster, _ = sandboxtest.Private(t)
	w.postern = harness.New(t).On(w.cluster, "postern")
	w.postern.Binary = binary

	must.Succeed(t, os.CopyFS(w.postern.Dir, os.DirFS("testdata/files")))
	w.postern.WriteFile(t, "postern.yaml", w.readFile(t, "postern.yaml")+"forges: {hub: "+jsonText(w.forge.Config)+"}\n")

	const commit = "1111111aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	repo := w.forge.Repo("acme/shop")
	repo.CommitAs(commit, settings("one"))
	w.pull = repo.Open(12, forgetest.PullState{Commit: commit, Labels: []string{"preview"}})

	// A runner's pod is refused until a controller has made this account.
	accounts := kubeclient.For[*corev1.ServiceAccount](w.cluster.Client, kubeclient.ServiceAccounts).In("default")
	sandboxtest.Eventually(t, func() error {
		_, err := accounts.Get(t.Context(), "default")
		return err
	})
	return w
}

func (w world) readFile(t *testing.T, name string) string {
	t.Helper()
	return string(must.Get(os.ReadFile(filepath.Join(w.postern.Dir, name)))(t))
}

// run runs a command that must succeed, and returns its output.
func (w world) run(t *testing.T, commandLine string, texts ...string) string {
	t.Helper()
	return w.postern.Run(t, strings.Fields(commandLine)...).Expect(t, 0, texts...).Stdout
}

func (w world) secrets() kubeclient.Collection[*corev1.Secret] {
	return kubeclient.For[*corev1.Secret](w.cluster.Client, kubeclient.Secrets).In("postern-system")
}

func (w world) pods() kubeclient.Collection[*corev1.Pod] {
	return kubeclient.For[*corev1.Pod](w.cluster.Client, kubeclient.Pods).In("default")
}

const provisionDemo = "provision --blueprint demo --key main --sha 8202758 -f deploy"

// fill has Postern store one of each thing that it can store.
func (w world) fill(t *testing.T) {
	t.Helper()
	w.run(t, "tick", "provisioned")
	w.run(t, "store set reports plain héllo")
	w.run(t, "store set reports https://example.com/a?b \xff --ttl 876000h")

	registry := metav1.ObjectMeta{Name: "registry", Labels: map[string]string{"postern.dev/module": "postern"}}
	must.Get(w.secrets().Create(t.Context(), &corev1.Secret{ObjectMeta: registry, StringData: map[string]string{"user": "test"}}))(t)
	w.run(t, provisionDemo+" --wait")
	w.postern.Run(t, "provision", "--key", "refused", "-f", "refused.yaml").Expect(t, 1, "70000")
	w.run(t, "provision --key leaving -f held.yaml --wait")
	w.run(t, "teardown --key leaving", "deleting")

	w.startRun(t)
	w.install(t, "example.com/postern:1")
	w.leaveLock(t)
}

// startRun leaves a runner's pod. Nothing runs in that, so the job is never delivered.
func (w world) startRun(t *testing.T) {
	t.Helper()
	w.postern.WriteFile(t, "job.json", "{}")
	submit := w.postern.Start(t, "run", "submit", "build-7", "--job", "count", "-f", "job.json")
	defer submit.Kill()

	sandboxtest.Eventually(t, func() error {
		listed, err := w.pods().Collect(t.Context(), kubeclient.ListOptions{})
		if len(listed) == 0 {
			return errors.Join(err, fmt.Errorf("the run has no pod: %s", submit.Output()))
		}
		return nil
	})
}

// install installs or upgrades a second module, as far as its Deployments. The next step would wait for their pods to answer.
func (w world) install(t *testing.T, image string) {
	t.Helper()
	config := w.postern.WriteFile(t, "install.yaml", "upkeep: {authorityLifetime: 876000h}")
	install := w.postern.Start(t, "install", "--name", "installed", "--config", config, "--image", image)
	defer install.Kill()

	deployments := kubeclient.For[*appsv1.Deployment](w.cluster.Client, kubeclient.Deployments).In("installed-system")
	sandboxtest.Eventually(t, func() error {
		listed, err := deployments.Collect(t.Context(), kubeclient.ListOptions{})
		if strings.Count(jsonText(listed), `"image":"`+image+`"`) < 3 {
			return errors.Join(err, fmt.Errorf("admission, the provisioner and the watcher are not all at %s: %s", image, install.Output()))
		}
		return nil
	})
}

// leaveLock kills a gateway while it holds the pull request's lock. The gateway also leaves a decision log.
func (w world) leaveLock(t *testing.T) {
	t.Helper()
	asked := make(chan struct{}, 1)
	w.forge.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		select {
		case asked <- struct{}{}:
		default:
		}
		<-request.Context().Done()
		return true
	})
	gateway := w.postern.Serve(t, "--tick-interval=0", "--functions=validate,events", "--decision-log=log.jsonl", "--decision-log-inputs")
	defer gateway.Process.Kill()
	gateway.Call(t, http.MethodPost, "/v1/validate", w.readFile(t, "review.json")).Expect(t, http.StatusOK, "privileged")

	deliver(t, gateway.Endpoint, w.pull.Event("edited"))
	select {
	case <-asked:
	case <-time.After(sandboxtest.Patience):
		t.Fatal("the gateway did not ask the forge about the pull request")
	}
}

func deliver(t *testing.T, gateway harness.Endpoint, delivery forgetest.Delivery) {
	t.Helper()
	gateway.Token, gateway.Header = "", delivery.Header
	gateway.Call(t, http.MethodPost, "/v1/events/hub", delivery.Body).Expect(t, http.StatusAccepted)
}
