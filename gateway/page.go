package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
)

// pageTimeout is short, since a visitor is waiting and the page asks again.
const pageTimeout = 10 * time.Second

// A Page answers a request by its host alone.
type Page func(ctx context.Context, host string) functions.Response

// ServePage answers every request on the listener with one page, until ctx ends.
// It has no router, so an Ingress that leads here opens nothing of a [Gateway].
func ServePage(ctx context.Context, listener net.Listener, page Page, log *slog.Logger) error {
	answer := func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
		defer cancel()
		defer fault.Recover(func(p *fault.Panic) {
			p.Log(ctx, log, "page panicked")
			w.WriteHeader(http.StatusInternalServerError)
		})
		write(w, page(ctx, r.Host))
	}
	server := &http.Server{
		Handler: http.HandlerFunc(answer), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadTimeout: pageTimeout, WriteTimeout: pageTimeout + answerTime, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}

	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // the page of a visitor who is cut off asks again
	err := server.Serve(listener)
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("serve the page: %w", err)
}
