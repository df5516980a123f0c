package wire

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"

	"postern.dev/postern/functions"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/fault"
)

const defaultShutdownDelay = 5 * time.Second

// Listen opens the configured address.
func (r *Runtime) Listen(ctx context.Context) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", r.Config.Listen)
	return listener, fault.Unavailable.Wrap(err)
}

// Serve runs a service on the listener, with its loops and the timer for tick, until ctx ends.
func (r *Runtime) Serve(ctx context.Context, s *Service, listener net.Listener) error {
	defer func() { _ = listener.Close() }() // after a start, the server has closed it already
	handler, err := r.Gateway(ctx, s)
	if err != nil {
		return err
	}
	tlsConfig, err := r.tlsConfig(s)
	if err != nil {
		return err
	}
	r.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	if !isLoopback(listener) && s.uses(functions.Webhook) && r.Config.WebhookSecret.IsZero() && r.Config.TLS.ClientCA == "" {
		r.Log.Warn("with no client CA and no POSTERN_WEBHOOK_SECRET, the webhooks answer on loopback only")
	}
	r.announce(ctx, s, listener, tlsConfig != nil)

	group, ctx := errgroup.WithContext(ctx)
	// Calls that are draining still need fresh policies and caches, so loops stop last.
	background, stopLoops := context.WithCancel(context.WithoutCancel(ctx))
	defer stopLoops()
	for _, loop := range s.Loops {
		group.Go(func() error {
			if err := loop(background); background.Err() == nil {
				return err
			}
			return nil
		})
	}
	if s.Wants("tick") && r.Config.TickInterval.Duration > 0 && r.HasCluster(ctx) {
		group.Go(func() error { return r.tickOnTimer(ctx, handler) })
	}
	group.Go(func() error {
		defer stopLoops()
		return handler.Serve(ctx, listener, tlsConfig, r.shutdownDelay(listener))
	})
	return group.Wait()
}

// shutdownDelay is for load balancers, so on loopback there is none unless one was chosen.
func (r *Runtime) shutdownDelay(listener net.Listener) time.Duration {
	if r.Config.ShutdownDelay.Duration == 0 && !isLoopback(listener) {
		return defaultShutdownDelay
	}
	return r.Config.ShutdownDelay.Duration
}

func isLoopback(listener net.Listener) bool {
	address, ok := listener.Addr().(*net.TCPAddr)
	return ok && address.IP.IsLoopback()
}

func (r *Runtime) tlsConfig(s *Service) (*tls.Config, error) {
	certificate := s.Certificate
	if files := r.Config.TLS; files.Cert != "" {
		var err error
		if certificate, err = gateway.CertificateFiles(files.Cert, files.Key, r.Log); err != nil {
			return nil, err
		}
	}
	switch {
	case certificate != nil:
		return gateway.TLSConfig(certificate, r.Config.TLS.ClientCA)
	case r.Config.TLS.ClientCA != "":
		return nil, fault.Invalid.Errorf("tls.clientCA needs tls.cert and tls.key")
	}
	return nil, nil
}

func (r *Runtime) announce(ctx context.Context, s *Service, listener net.Listener, secure bool) {
	address := "http://" + listener.Addr().String()
	if secure {
		address = "https://" + listener.Addr().String()
	}
	var names []string
	for _, function := range s.Table {
		names = append(names, function.Name)
	}
	r.Log.InfoContext(ctx, "listening", "url", address, "functions", names, "cluster", r.HasCluster(ctx), "version", r.Version)
}

func (r *Runtime) tickOnTimer(ctx context.Context, handler *gateway.Gateway) error {
	timer := time.NewTicker(r.Config.TickInterval.Duration)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
			_, _ = tickThrough(ctx, handler) // tick logs its own failures, and the next one tries again
		}
	}
}
