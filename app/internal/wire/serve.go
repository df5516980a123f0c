package wire

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/functions"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/fault"
)

const defaultShutdownDelay = 5 * time.Second

// Listen opens the configured address.
func (p *Process) Listen(ctx context.Context) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.Config.Listen)
	return listener, fault.Unavailable.Wrap(err)
}

// Serve answers on the listener, runs the workers and calls tick on a timer, until ctx ends.
func (s *Service) Serve(ctx context.Context, listener net.Listener) error {
	defer func() { _ = listener.Close() }() // after a start, the server has closed it already

	handler, err := s.newGateway(ctx)
	if err != nil {
		return err
	}
	tlsConfig, err := s.tlsConfig()
	if err != nil {
		return err
	}
	s.process.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.announce(ctx, listener, tlsConfig != nil)

	group, ctx := errgroup.WithContext(ctx)
	// Calls that are draining still need fresh policies and caches, so the workers stop last.
	working, stopWorkers := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWorkers()
	for _, worker := range s.workers {
		group.Go(func() error { return worker.runUntilStopped(working) })
		if worker.whileListening != nil {
			group.Go(func() error {
				worker.whileListening(ctx, listener.Addr(), tlsConfig)
				return nil
			})
		}
	}
	group.Go(func() error {
		s.tickOnTimer(ctx, handler)
		return nil
	})
	group.Go(func() error {
		defer stopWorkers()
		return handler.Serve(ctx, listener, tlsConfig, s.shutdownDelay(listener))
	})
	return group.Wait()
}

// runUntilStopped does not count the end of ctx as a failure.
func (w worker) runUntilStopped(ctx context.Context) error {
	if w.run == nil {
		return nil
	}
	err := w.run(ctx)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (s *Service) tickOnTimer(ctx context.Context, handler *gateway.Gateway) {
	interval := s.process.Config.TickInterval.Duration
	if interval <= 0 || !s.hasCluster || !s.process.serves("tick") {
		return
	}
	_ = wait.PollUntilContextCancel(ctx, interval, false, func(ctx context.Context) (bool, error) { // only the end of ctx stops it
		_, _ = callTick(ctx, handler) // tick logs its own failures, and the next one tries again
		return false, nil
	})
}

// shutdownDelay is for load balancers, so on loopback there is none unless one was chosen.
func (s *Service) shutdownDelay(listener net.Listener) time.Duration {
	chosen := s.process.Config.ShutdownDelay.Duration
	if chosen == 0 && !isLoopback(listener) {
		return defaultShutdownDelay
	}
	return chosen
}

func isLoopback(listener net.Listener) bool {
	address, ok := listener.Addr().(*net.TCPAddr)
	return ok && address.IP.IsLoopback()
}

// tlsConfig gives nil for plain HTTP.
func (s *Service) tlsConfig() (*tls.Config, error) {
	files := s.process.Config.TLS
	if files.Cert != "" {
		certificate, err := gateway.CertificateFiles(files.Cert, files.Key, s.process.Log)
		if err != nil {
			return nil, err
		}
		return gateway.TLSConfig(certificate, files.ClientCA)
	}
	for _, worker := range s.workers {
		if worker.certificate != nil {
			return gateway.TLSConfig(worker.certificate, files.ClientCA)
		}
	}
	if files.ClientCA != "" {
		return nil, fault.Invalid.Errorf("tls.clientCA needs tls.cert and tls.key")
	}
	return nil, nil
}

func (s *Service) announce(ctx context.Context, listener net.Listener, secure bool) {
	p := s.process
	if !isLoopback(listener) && s.uses(functions.Webhook) && p.Config.WebhookSecret.IsZero() && p.Config.TLS.ClientCA == "" {
		p.Log.WarnContext(ctx, "with no client CA and no POSTERN_WEBHOOK_SECRET, the webhooks answer on loopback only")
	}

	scheme := "http://"
	if secure {
		scheme = "https://"
	}
	var names []string
	for _, function := range s.functions {
		names = append(names, function.Name)
	}
	p.Log.InfoContext(ctx, "listening", "url", scheme+listener.Addr().String(), "functions", names,
		"cluster", s.hasCluster, "version", p.Version)
}
