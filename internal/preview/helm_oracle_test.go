package preview_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// helmHook annotates a manifest. It takes the events, and then optionally the weight and the delete policy.
func helmHook(manifest string, values ...string) string {
	var annotations []string
	for i, value := range values {
		annotations = append(annotations, fmt.Sprintf("helm.sh/hook%s: %q", []string{"", "-weight", "-delete-policy"}[i], value))
	}
	return annotated(manifest, strings.Join(annotations, ", "))
}

func annotated(manifest, annotations string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {annotations: {"+annotations+"}, ", 1)
}

func pod(name, image string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s},
  spec: {restartPolicy: Never, containers: [{name: main, image: %q}]}}`, name, image)
}

func account(name string) string {
	return `{apiVersion: v1, kind: ServiceAccount, metadata: {name: ` + name + `}}`
}

func TestHooksDoWhatTheyDoInHelm(t *testing.T) {
	t.Parallel()
	const revision = "r{{ .Release.Revision }}"
	// Each chart's ordinary objects are of one kind, since Postern writes kinds in stages of its own.
	settings := configMap("settings", revision)
	for name, templates := range map[string][]string{
		"seeds and migrations": {
			settings,
			helmHook(job("seed", "shop"), "post-install", "1"),
			helmHook(job("migrate", "shop"), "post-install,pre-upgrade"),
			helmHook(job("twice", "shop"), "pre-upgrade,post-upgrade", "2"),
			helmHook(job("check-"+revision, "shop"), "pre-install,post-upgrade", "-1"),
			helmHook(secret("first", revision), "pre-install", "-2"),
			helmHook(pod("test", "shop"), "test"),
		},
		"delete policies": {
			settings,
			helmHook(account("setup"), "pre-install", "-1", "hook-succeeded"),
			helmHook(account("setup"), "pre-upgrade", "-1", "hook-succeeded"),
			helmHook(pod("b", "shop:sandbox-succeed"), "pre-install", "0", "hook-succeeded"),
			helmHook(job("a", "shop"), "pre-install,pre-upgrade", "0", "before-hook-creation,hook-failed"),
			helmHook(configMap("late", revision), "post-install,post-upgrade"),
		},
		"a failed upgrade": {
			settings,
			helmHook(job("a", "shop"), "pre-upgrade", "0", "hook-succeeded"),
			helmHook(job("b", `shop{{ if eq .Release.Revision 2 }}:sandbox-crash{{ end }}`), "pre-upgrade", "0", "hook-failed"),
			helmHook(job("c", "shop"), "post-upgrade"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newChartFixture(t, blueprint.Blueprint{})
			helm := newHelmOracle(f, pushChart("", templates...).Files)
			for _, sha := range []string{"a", "b", "c"} {
				succeeded := helm.upgrade()
				want := f.effects(helm.tap, helm.namespace)

				status := preview.Failed
				if succeeded {
					status = preview.Ready
				}
				e := f.await(f.provision(pushChart(sha, templates...)).ID, status)
				if diff := cmp.Diff(want, f.effects(f.tap, e.Namespace)); diff != "" || len(want.Ran) == 0 {
					t.Fatalf("push %s (-Helm +Postern):\n%s", sha, diff)
				}
			}
		})
	}
}

// A helmOracle runs the real Helm in a namespace of its own, through a tap.
type helmOracle struct {
	t              *testing.T
	tap            *apiproxy.Proxy
	namespace, dir string
}

func newHelmOracle(f *fixture, files map[string]string) *helmOracle {
	h := &helmOracle{t: f.t, tap: apiproxy.New(f.t, f.cluster.Client), namespace: f.cluster.Namespace(f.t), dir: f.t.TempDir()}
	must.Succeed(f.t, os.MkdirAll(filepath.Join(h.dir, "chart", "templates"), 0o700))
	for name, text := range files {
		must.Succeed(f.t, os.WriteFile(filepath.Join(h.dir, "chart", name), []byte(text), 0o600))
	}
	return h
}

// upgrade reports whether the hooks succeeded.
func (h *helmOracle) upgrade() bool {
	command := exec.CommandContext(h.t.Context(), sandboxtest.Program(h.t, programs.Helm), "upgrade", "--install", "shop", "./chart",
		"--namespace", h.namespace, "--kubeconfig", h.tap.Cluster.Kubeconfig, "--disable-openapi-validation")
	command.Dir, command.Env = h.dir, []string{"HOME=" + h.dir}
	output, err := command.CombinedOutput()
	if err != nil && !strings.Contains(string(output), "hooks failed") {
		h.t.Fatalf("helm: %v\n%s", err, output)
	}
	return err == nil
}

// effects are what one push did to a namespace.
type effects struct {
	// Ran lists the writes of Jobs, Pods and ConfigMaps, in order.
	Ran    []string
	Exists []string
}

func (f *fixture) effects(tap *apiproxy.Proxy, namespace string) (h effects) {
	for _, call := range tap.TakeWrites() {
		_, rest, inside := strings.Cut(call.Path, "/namespaces/"+namespace+"/")
		resource, _, _ := strings.Cut(rest, "/")
		if inside && call.Name != "" && slices.Contains([]string{"jobs", "pods", "configmaps"}, resource) {
			h.Ran = append(h.Ran, resource+"/"+call.Name)
		}
	}
	for _, kind := range []string{jobs, "v1/Pod", configMaps, secrets, "v1/ServiceAccount"} {
		for _, live := range must.Get(f.objects(namespace, kind).Collect(f.t.Context(), kubeclient.ListOptions{}))(f.t) {
			isTheClusters := slices.Contains([]string{"default", "kube-root-ca.crt"}, live.GetName()) || len(live.GetOwnerReferences()) > 0
			if !isTheClusters && !strings.HasPrefix(live.GetName(), "sh.helm.") && live.GetDeletionTimestamp() == nil {
				h.Exists = append(h.Exists, kind+" "+live.GetName()+" "+strconv.Quote(fmt.Sprint(live.Object["data"])))
			}
		}
	}
	return h
}
