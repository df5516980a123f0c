// Package sandboxtest gives a test a real cluster, a Redis and the programs around them. Start at [Shared].
//
// All packages of a test run share one cluster, at once. So a test takes namespaces and a module
// name of its own, and scopes any webhook by a namespace selector.
package sandboxtest

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox"
	"postern.dev/postern/kubeclient"
)

// KubeconfigVariable names the kubeconfig of a running sandbox for tests to share. `./task test` sets it.
const KubeconfigVariable = "SANDBOX_KUBECONFIG"

// Cluster is a sandbox, as its administrator sees it.
type Cluster struct {
	Client     *kubeclient.Client
	Config     kubeclient.Config
	Kubeconfig string // a path
}

// The package's own sandbox is never closed: it dies with the test binary.
var packageSandbox = sync.OnceValues(func() (*sandbox.Sandbox, error) {
	return sandbox.Start(context.Background(), sandbox.Options{Progress: os.Stderr})
})

// Shared returns the cluster that [KubeconfigVariable] names, or else one that is started for the package.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	if path := os.Getenv(KubeconfigVariable); path != "" {
		return attach(t, path)
	}
	started, err := packageSandbox()
	must.Succeed(t, err)
	return attach(t, started.Kubeconfig)
}

// Private starts a cluster for a test that stops the apiserver or disturbs the whole cluster.
// It costs several seconds of CPU.
func Private(t testing.TB) (*Cluster, *sandbox.Sandbox) {
	t.Helper()
	started, err := sandbox.Start(t.Context(), sandbox.Options{Progress: os.Stderr})
	must.Succeed(t, err)
	t.Cleanup(started.Close)
	return attach(t, started.Kubeconfig), started
}

func attach(t testing.TB, kubeconfig string) *Cluster {
	t.Helper()
	config, err := kubeclient.FromKubeconfig("", kubeconfig)
	must.Succeed(t, err)
	client, err := kubeclient.New(config)
	must.Succeed(t, err)
	t.Cleanup(client.Close)
	return &Cluster{Client: client, Config: config, Kubeconfig: kubeconfig}
}

// Token returns a token, good for an hour, of a service account that exists. With no audience, it is for the apiserver.
func (c *Cluster) Token(t testing.TB, namespace, serviceAccount string, audiences ...string) string {
	t.Helper()
	tokens := kubeclient.For[*authenticationv1.TokenRequest](c.Client, kubeclient.ServiceAccounts).In(namespace).Sub("token")
	granted, err := tokens.Create(t.Context(), &authenticationv1.TokenRequest{
		TypeMeta:   metav1.TypeMeta{APIVersion: "authentication.k8s.io/v1", Kind: "TokenRequest"},
		ObjectMeta: metav1.ObjectMeta{Name: serviceAccount},
		Spec:       authenticationv1.TokenRequestSpec{Audiences: audiences},
	})
	must.Succeed(t, err)
	return granted.Status.Token
}

// As returns the same cluster, as the holder of a token sees it.
func (c *Cluster) As(t testing.TB, token string) *Cluster {
	t.Helper()
	config := c.Config
	config.Token = token
	return Connect(t, config)
}

// Connect returns the cluster at a configuration's Server, with its CAData and Token.
func Connect(t testing.TB, config kubeclient.Config) *Cluster {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must.Succeed(t, sandbox.WriteKubeconfig(path, config))
	return attach(t, path)
}
