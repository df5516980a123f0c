package sandbox

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"

	"postern.dev/postern/internal/sandbox/loopback"
)

// egress is the HTTP CONNECT proxy through which the apiserver reaches webhooks, pods and
// Services. Every address leads to loopback or nowhere.
type egress struct {
	route func(context.Context, netip.AddrPort) (loopbackPort int, err error)
	log   *slog.Logger
}

func (e egress) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	far, err := e.dial(r.Context(), r.RequestURI)
	if err != nil {
		e.log.Debug("sandbox: connection refused", "to", r.RequestURI, "error", err)
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = far.Close() }()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = near.Close() }()
	if _, err := io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	// Either side ending, for whatever reason, ends the tunnel.
	go func() {
		_, _ = io.Copy(far, buffered)
		_ = far.Close()
	}()
	_, _ = io.Copy(near, far)
}

func (e egress) dial(ctx context.Context, target string) (net.Conn, error) {
	address, err := e.resolve(ctx, target)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// resolve returns the loopback address for a host and port. It never looks a name up.
func (e egress) resolve(ctx context.Context, target string) (string, error) {
	if host, port, _ := net.SplitHostPort(target); host == "localhost" {
		number, err := strconv.Atoi(port)
		return loopback.Address(number), err
	}
	address, err := netip.ParseAddrPort(target)
	if err != nil {
		return "", fmt.Errorf("%s is outside the sandbox", target)
	}
	if address.Addr().IsLoopback() {
		return address.String(), nil
	}
	port, err := e.route(ctx, address)
	return loopback.Address(port), err
}
