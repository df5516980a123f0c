package realnode

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// installSettings let many installs share the node. Each one's webhooks cover only namespaces with its module's label.
const installSettings = `
install:
  image: %[1]s
  webhooks: {timeoutSeconds: 30, failurePolicy: Fail, namespaceSelector: {matchLabels: {postern.dev/module: %[2]s}}}
  admission: &small {resources: {requests: {cpu: 1m}}}
  provisioner: *small
  watcher: *small
  redis: {image: %[3]s, resources: {requests: {cpu: 1m}}}
`

// A Site is one module on the node, as its administrator works with it. Its commands run outside the cluster.
type Site struct {
	harness.Postern
	Node *Node
}

// Site returns a module with a name of its own and this postern.yaml. Nothing is installed yet, and commands
// such as provision work as they are. For pods, run "install".
func (n *Node) Site(t testing.TB, configuration string) Site {
	t.Helper()
	s := Site{Postern: harness.New(t).On(n.Cluster, n.Module(t)).With("POSTERN_API_TOKEN", ""), Node: n}
	// Webhooks whose pods are gone would hold up the deletion of the namespaces.
	for _, kind := range []kubeclient.Resource{webhook.Mutating, webhook.Validating} {
		sandboxtest.Cleanup(t, func(ctx context.Context) error {
			return kubeclient.For[*metav1.PartialObjectMetadata](n.Client, kind).Delete(ctx, string(s.Module), kubeclient.DeleteOptions{})
		})
	}
	n.LogOnFailure(t, s.Module.SystemNamespace())
	return s.Using(t, n.Current(), configuration)
}

// Using returns the same module with another release and postern.yaml, in which MODULE stands for the module's name.
// The release's image and the settings that the node needs are merged in.
func (s Site) Using(t testing.TB, release Release, configuration string) Site {
	t.Helper()
	base := must.Get(yaml.YAMLToJSON(fmt.Appendf(nil, installSettings, release.Image, s.Module, RedisImage)))(t)
	own := must.Get(yaml.YAMLToJSON([]byte("version: 1\n" + strings.ReplaceAll(configuration, "MODULE", string(s.Module)))))(t)
	s.WriteFile(t, "postern.yaml", string(must.Get(jsonpatch.MergePatch(base, own))(t)))
	s.Binary = release.Binary
	return s
}

// Tool returns another program, such as kubectl or Helm, in the same folder and on the same cluster.
func (s Site) Tool(t testing.TB, program programs.Program) harness.Postern {
	t.Helper()
	s.Binary = sandboxtest.Program(t, program)
	return s.Postern
}

// Secret returns the newest value of one of the install's secrets, such as apiToken.
func (s Site) Secret(t testing.TB, key string) string {
	t.Helper()
	secrets := kubeclient.For[*corev1.Secret](s.Node.Client, kubeclient.Secrets).In(s.Module.SystemNamespace())
	secret := must.Get(secrets.Get(t.Context(), string(s.Module)+"-secrets"))(t)
	newest, _, _ := strings.Cut(string(secret.Data[key]), "\n")
	return newest
}

// API returns the installed provisioner's API, once it answers through its Service.
func (s Site) API(t testing.TB) harness.Endpoint {
	t.Helper()
	api := harness.Endpoint{
		URL:    "http://" + s.Node.ServiceAddress(t, s.Module.SystemNamespace(), string(s.Module)+"-provisioner"),
		Client: &http.Client{Timeout: sandboxtest.Patience}, Token: s.Secret(t, "apiToken"),
	}
	sandboxtest.Eventually(t, func() error {
		_, err := api.Try(t, http.MethodGet, "/readyz", nil)
		return err
	})
	return api
}

// Remote returns the command line with --gateway set to the installed provisioner, and with no access to the cluster.
func (s Site) Remote(t testing.TB) harness.Postern {
	t.Helper()
	api := s.API(t)
	return s.With("KUBECONFIG", "").With("POSTERN_GATEWAY", api.URL).With("POSTERN_API_TOKEN", api.Token)
}
