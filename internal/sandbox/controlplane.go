package sandbox

import (
	"context"
	"os/exec"
	"strconv"
	"strings"

	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/kubeclient"
)

// controllers are those whose work applications notice. The rest would idle, or fight the simulated node.
var controllers = []string{
	"clusterrole-aggregation", "cronjob", "daemonset", "deployment", "disruption", "garbagecollector", "job", "namespace",
	"pvc-protection", "replicaset", "replicationcontroller", "resourcequota", "root-ca-cert-publisher", "serviceaccount",
	"serviceaccount-token", "statefulset", "ttl-after-finished",
}

func (s *Sandbox) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.files.dir
	// Nothing is inherited: a proxy or an ETCD_* variable would lead elsewhere. GOGC trades memory for CPU.
	cmd.Env = []string{"HOME=" + s.files.dir, "GOGC=200"}
	return cmd
}

func (s *Sandbox) startEtcd(ctx context.Context) error {
	port, err := loopback.FreePort()
	if err != nil {
		return err
	}
	s.etcdURL = "https://" + loopback.Address(port)
	// etcd asks for a client certificate, or any user of this machine could read the cluster's Secrets.
	cert, key := s.files.etcd.CertFile, s.files.etcd.KeyFile
	return s.launch(ctx, loopback.Listening(port), s.command(s.programs.Etcd,
		"--data-dir="+s.files.path("etcd"), "--unsafe-no-fsync", "--log-level=warn", "--logger=zap",
		"--listen-client-urls="+s.etcdURL, "--advertise-client-urls="+s.etcdURL, "--listen-peer-urls=http://127.0.0.1:0",
		"--cert-file="+cert, "--key-file="+key, "--trusted-ca-file="+cert, "--client-cert-auth",
	))
}

func (s *Sandbox) apiserverCommand() *exec.Cmd {
	f := s.files
	return s.command(s.programs.APIServer,
		"--etcd-servers="+s.etcdURL, "--etcd-cafile="+f.etcd.CertFile, "--etcd-certfile="+f.etcd.CertFile, "--etcd-keyfile="+f.etcd.KeyFile,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+strconv.Itoa(f.port), "--endpoint-reconciler-type=none",
		"--tls-cert-file="+f.serving.CertFile, "--tls-private-key-file="+f.serving.KeyFile,
		"--token-auth-file="+f.path(tokensFile), "--authorization-mode=RBAC",
		"--service-account-issuer=https://sandbox.invalid",
		"--service-account-key-file="+f.signing.KeyFile, "--service-account-signing-key-file="+f.signing.KeyFile,
		"--service-cluster-ip-range="+node.ServiceRange, "--egress-selector-config-file="+f.path(egressFile),
		"--allow-privileged", // refusing such a pod is a policy's job
		"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
		"--disable-admission-plugins=TaintNodesByCondition", "--profiling=false",
	)
}

func (s *Sandbox) startControllers(ctx context.Context) error {
	return s.launch(ctx, s.answers("/api/v1/namespaces/default/serviceaccounts/default"), s.command(s.programs.ControllerManager,
		"--kubeconfig="+s.Kubeconfig, "--controllers="+strings.Join(controllers, ","), "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=1000", "--concurrent-namespace-syncs=20",
		"--root-ca-file="+s.files.serving.CertFile, "--service-account-private-key-file="+s.files.signing.KeyFile,
	))
}

func (s *Sandbox) launch(ctx context.Context, ready func(context.Context) error, cmd *exec.Cmd) error {
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	s.undo = append(s.undo, process.Kill)
	return process.Await(ctx, ready)
}

// answers returns a check that the apiserver serves the path.
func (s *Sandbox) answers(path string) func(context.Context) error {
	return func(ctx context.Context) error {
		response, err := s.Client.Do(ctx, kubeclient.Request{Path: path, Once: true})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return kubeclient.ErrorFrom(response)
	}
}
