package realnode

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/sandbox"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/kubeclient"
)

const (
	nodeName = "node"
	// A start takes about 15 seconds. The timeout allows for a machine that is very busy.
	startTimeout = 5 * time.Minute
)

//go:embed config
var configuration embed.FS

// daemons are the node's programs. Nothing stops them: they end with the PID namespace.
type daemons struct {
	parts   parts
	admin   kubeclient.Config
	client  *kubeclient.Client
	running map[string]*child.Process
}

func startDaemons(p parts) (*daemons, error) {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	d := &daemons{parts: p, running: map[string]*child.Process{}}
	for _, step := range []func(context.Context) error{d.configure, d.startControlPlane, d.startRuntime, d.startNode} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (d *daemons) configure(context.Context) error {
	files, err := fs.Sub(configuration, "config")
	if err != nil {
		return err
	}
	serving, err := loopback.WriteCertificate(stateDir, "apiserver", Address, "198.51.100.1", "kubernetes.default.svc")
	if err != nil {
		return err
	}
	d.admin = kubeclient.Config{Server: "https://" + Address + ":6443", CAData: serving.PEM, Token: rand.Text()}
	if d.client, err = kubeclient.New(d.admin); err != nil {
		return err
	}
	return errors.Join(
		os.CopyFS(stateDir, files),
		sandbox.WriteKubeconfig(filepath.Join(stateDir, "kubeconfig"), d.admin),
		os.WriteFile(filepath.Join(stateDir, "tokens.csv"), []byte(d.admin.Token+",admin,admin,system:masters\n"), 0o600),
	)
}

func (d *daemons) startControlPlane(context.Context) error {
	return errors.Join(
		d.start(d.parts.Programs[programs.Etcd.Name], "--data-dir=etcd", "--unsafe-no-fsync", "--log-level=warn"),
		d.start(d.kubernetes("kube-apiserver"),
			"--etcd-servers=http://127.0.0.1:2379", "--advertise-address="+Address, "--service-cluster-ip-range="+serviceRange,
			"--tls-cert-file=apiserver.crt", "--tls-private-key-file=apiserver.key", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
			"--service-account-issuer=https://node.invalid",
			"--service-account-key-file=apiserver.key", "--service-account-signing-key-file=apiserver.key",
			"--kubelet-preferred-address-types=InternalIP", "--allow-privileged", "--profiling=false"),
	)
}

// startRuntime starts containerd, and gives it the images that every test may use.
func (d *daemons) startRuntime(ctx context.Context) error {
	if err := d.start("containerd", "--config=containerd.toml"); err != nil {
		return err
	}
	answers := func(ctx context.Context) error { return child.Run(ctx, exec.Command("ctr", "version")) }
	if err := d.running["containerd"].Await(ctx, answers); err != nil {
		return err
	}
	return errors.Join(
		importPrograms(ctx, "localhost/pause:1", []string{"sleep", "inf"}),
		importPrograms(ctx, BusyBoxImage, nil),
		importPrograms(ctx, RedisImage, []string{programs.Redis.Name}, d.parts.Programs[programs.Redis.Name]),
		importArchive(ctx, d.parts.Dir+"/"+currentImageFile),
	)
}

func (d *daemons) startNode(ctx context.Context) error {
	if err := d.running["kube-apiserver"].Await(ctx, d.serves("/readyz")); err != nil {
		return err
	}
	const kubeconfig, noPort, noElection = "--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"
	err := errors.Join(
		d.start(d.kubernetes("kube-controller-manager"), kubeconfig, noPort, noElection, "--kube-api-qps=200", "--kube-api-burst=400",
			"--root-ca-file=apiserver.crt", "--service-account-private-key-file=apiserver.key", "--flex-volume-plugin-dir=volume-plugins",
			// A busy machine must not make the only node look lost.
			"--node-monitor-grace-period=10m"),
		d.start(d.kubernetes("kube-scheduler"), kubeconfig, noPort, noElection),
		d.start(d.kubernetes("kubelet"), kubeconfig, "--config=kubelet.yaml", "--node-ip="+Address, "--hostname-override="+nodeName),
		// The zeros leave the kernel's connection tracking as it is.
		d.start(d.kubernetes("kube-proxy"), kubeconfig, "--proxy-mode=nftables", "--hostname-override="+nodeName, "--masquerade-all",
			"--oom-score-adj=0", "--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0"),
		d.start(d.parts.Programs[programs.CoreDNS.Name], "-conf=Corefile"),
		d.start(d.parts.Programs[programs.Traefik.Name], "--entrypoints.web.address="+ingressAddress,
			"--providers.kubernetesingress.ingressendpoint.ip="+Address, "--providers.providersthrottleduration=100ms",
			"--providers.file.filename=traefik-login.yaml", "--global.checknewversion=false", "--global.sendanonymoususage=false"),
	)
	if err != nil {
		return err
	}
	if err := d.running["kube-controller-manager"].Await(ctx, d.serves("/api/v1/namespaces/default/serviceaccounts/default")); err != nil {
		return err
	}
	return d.running["kubelet"].Await(ctx, d.takesPods)
}

// kubernetes gives one of Kubernetes' programs, all of which must be of the kubelet's release.
func (d *daemons) kubernetes(name string) string {
	return filepath.Join(filepath.Dir(d.parts.Programs[programs.Kubelet.Name]), name)
}

func (d *daemons) start(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = stateDir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + stateDir, "KUBECONFIG=" + stateDir + "/kubeconfig", "GOGC=200"}
	process, err := child.Start(cmd)
	d.running[filepath.Base(program)] = process
	return err
}

func (d *daemons) serves(path string) func(context.Context) error {
	return func(ctx context.Context) error {
		response, err := d.client.Do(ctx, kubeclient.Request{Path: path, Once: true})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return kubeclient.ErrorFrom(response)
	}
}

// takesPods checks that the Node exists and has lost the taint that it has until it is ready.
func (d *daemons) takesPods(ctx context.Context) error {
	node, err := kubeclient.For[*corev1.Node](d.client, kubeclient.Resource(kinds.Must("", "Node"))).Get(ctx, nodeName)
	if err == nil && len(node.Spec.Taints) > 0 {
		return fmt.Errorf("the node has the taint %s", node.Spec.Taints[0].Key)
	}
	return err
}
