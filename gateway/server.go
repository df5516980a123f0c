package gateway

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Beyond the longest deadline, a call has this long to write its answer.
const answerTime = 10 * time.Second

// Serve answers on the listener, with TLS if that is not nil, until ctx ends.
// Then it turns unready, goes on answering for the delay so that load
// balancers notice, and lets the calls in flight finish.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener, tlsConfig *tls.Config, delay time.Duration) error {
	server := &http.Server{
		Handler:           g,
		TLSConfig:         tlsConfig,
		ReadHeaderTimeout: 10 * time.Second,
		// These bound a caller that stalls where no function's deadline applies: in sending the
		// body of a call that was refused, or in reading an answer.
		ReadTimeout:  g.longestTimeout,
		WriteTimeout: g.longestTimeout + answerTime,
		// Longer than the apiserver's 90 s, so that it never sends on a connection that is closing.
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(g.options.Log.Handler(), slog.LevelWarn),
	}

	stopped := make(chan error, 1)
	go func() {
		if tlsConfig != nil {
			stopped <- server.ServeTLS(listener, "", "")
		} else {
			stopped <- server.Serve(listener)
		}
	}()
	select {
	case err := <-stopped:
		return fmt.Errorf("serve: %w", err)
	case <-ctx.Done():
	}

	g.draining.Store(true)
	g.options.Log.Info("shutting down", "delay", delay.String())
	time.Sleep(delay)
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), g.longestTimeout+answerTime)
	defer cancel()
	if err := server.Shutdown(drain); err != nil {
		_ = server.Close() // the error that matters is the one above
		return fmt.Errorf("some calls did not finish: %w", err)
	}
	return nil
}
