package sandbox

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/kubeclient"
)

const (
	kubeconfigFile = "kubeconfig"
	tokensFile     = "tokens.csv"
	egressFile     = "egress.yaml"
	egressSocket   = "egress.sock"
)

// Webhooks named by URL use the controlplane egress; Services and pods use the cluster one.
const egressTemplate = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - {name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %[1]q}}}}
  - {name: controlplane, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %[1]q}}}}
`

const kubeconfigTemplate = `apiVersion: v1
kind: Config
current-context: sandbox
contexts: [{name: sandbox, context: {cluster: sandbox, user: sandbox}}]
clusters: [{name: sandbox, cluster: {server: %q, certificate-authority-data: %q}}]
users: [{name: sandbox, user: {token: %q}}]
`

// files is the folder from which the control plane is configured.
type files struct {
	dir                    string
	port                   int // the apiserver's
	serving, etcd, signing loopback.Certificate
}

func (f files) path(name string) string { return filepath.Join(f.dir, name) }

func writeFiles(dir string) (f files, err error) {
	f.dir = dir
	if f.port, err = loopback.FreePort(); err != nil {
		return f, err
	}
	for name, certificate := range map[string]*loopback.Certificate{"apiserver": &f.serving, "etcd": &f.etcd, "service-accounts": &f.signing} {
		if *certificate, err = loopback.WriteCertificate(dir, name); err != nil {
			return f, err
		}
	}
	admin := kubeclient.Config{Server: "https://" + loopback.Address(f.port), CAData: f.serving.PEM, Token: rand.Text()}
	return f, errors.Join(
		WriteKubeconfig(f.path(kubeconfigFile), admin),
		os.WriteFile(f.path(tokensFile), []byte(admin.Token+",admin,admin,system:masters\n"), 0o600),
		os.WriteFile(f.path(egressFile), fmt.Appendf(nil, egressTemplate, f.path(egressSocket)), 0o600),
	)
}

// WriteKubeconfig writes a kubeconfig that holds the configuration's Server, CAData and Token.
func WriteKubeconfig(path string, config kubeclient.Config) error {
	text := fmt.Appendf(nil, kubeconfigTemplate, config.Server, base64.StdEncoding.EncodeToString(config.CAData), config.Token)
	return os.WriteFile(path, text, 0o600)
}
