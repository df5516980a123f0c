// Package sandbox runs a real etcd, kube-apiserver and kube-controller-manager on loopback,
// with no Docker and no root. No container runs: package node stands in for the kubelet. Start at [Start].
package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/kubeclient"
)

// A start takes seconds. The timeout allows for a machine that is very busy.
const startTimeout = 3 * time.Minute

// Options are all optional.
type Options struct {
	// Progress is told when programs have to be installed.
	Progress io.Writer
	// Log is told, at debug level, of what the node could not do and of refused connections.
	Log *slog.Logger
}

// Sandbox is a running cluster. It ends with this process at the latest, and leaves nothing on disk.
type Sandbox struct {
	// Kubeconfig is the path of a kubeconfig for an administrator, and Client is that administrator.
	Kubeconfig string
	Client     *kubeclient.Client

	programs programs.ControlPlane
	files    files
	etcdURL  string

	mu        sync.Mutex
	apiserver *child.Process
	undo      []func()
}

// Start installs what is missing, starts a cluster and waits until it can run pods. The cluster outlives ctx.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	found, err := programs.EnsureControlPlane(ctx, cmp.Or(options.Progress, io.Discard))
	if err != nil {
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	s := &Sandbox{programs: found}
	if err := s.start(ctx, cmp.Or(options.Log, slog.New(slog.DiscardHandler))); err != nil {
		s.Close()
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context, log *slog.Logger) error {
	dir, remove, err := child.TempDir("postern-")
	if err != nil {
		return err
	}
	s.undo = append(s.undo, remove)
	if s.files, err = writeFiles(dir); err != nil {
		return err
	}
	s.Kubeconfig = filepath.Join(dir, kubeconfigFile)
	config, err := kubeclient.FromKubeconfig("", s.Kubeconfig)
	if err != nil {
		return err
	}
	config.UserAgent = "postern-sandbox"
	if s.Client, err = kubeclient.New(config); err != nil {
		return err
	}
	simulated := node.New(s.Client, log)
	if err := s.startEgress(egress{route: simulated.Route, log: log}); err != nil {
		return err
	}
	if err := s.startEtcd(ctx); err != nil {
		return err
	}
	if err := s.StartAPIServer(ctx); err != nil {
		return err
	}
	if err := simulated.Register(ctx); err != nil {
		return fmt.Errorf("register the node: %w", err)
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var nodeDone sync.WaitGroup
	nodeDone.Go(func() { simulated.Run(running) })
	s.undo = append(s.undo, nodeDone.Wait, stop)
	return s.startControllers(ctx)
}

func (s *Sandbox) startEgress(proxy egress) error {
	listener, err := net.Listen("unix", s.files.path(egressSocket))
	if err != nil {
		return fmt.Errorf("%w (a socket's path is limited to about 100 bytes: is TMPDIR long?)", err)
	}
	server := &http.Server{Handler: proxy, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // ends when it is closed
	s.undo = append(s.undo, func() { _ = server.Close() })
	return nil
}

// APIServer gives the apiserver's process, or nil while it is stopped.
func (s *Sandbox) APIServer() *child.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.apiserver
}

// StopAPIServer kills the apiserver. The cluster's data stays.
func (s *Sandbox) StopAPIServer() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.apiserver != nil {
		s.apiserver.Kill()
		s.apiserver = nil
	}
}

// StartAPIServer starts a stopped apiserver at the same address, and waits until it is ready.
func (s *Sandbox) StartAPIServer(ctx context.Context) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.apiserver == nil {
		if s.apiserver, err = child.Start(s.apiserverCommand()); err != nil {
			return err
		}
	}
	return s.apiserver.Await(ctx, s.answers("/readyz"))
}

// SignalAPIServer sends the apiserver a signal, such as SIGSTOP to freeze it.
func (s *Sandbox) SignalAPIServer(signal os.Signal) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.apiserver == nil {
		return os.ErrProcessDone
	}
	return s.apiserver.Signal(signal)
}

// Close stops the cluster and deletes its data.
func (s *Sandbox) Close() {
	s.StopAPIServer()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, undo := range slices.Backward(s.undo) {
		undo()
	}
	s.undo = nil
}
