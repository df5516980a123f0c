package wire

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"postern.dev/postern/functions/wake"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview"
)

// waitingPageWorker serves the page that visitors of a sleeping environment see, on a port of its own.
func (p *Previews) waitingPageWorker(environments *preview.Manager) worker {
	return worker{run: func(ctx context.Context) error {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.process.Config.Wake.Listen)
		if err != nil {
			return fault.Unavailable.Errorf("wake.listen: %w", err)
		}
		p.process.Log.InfoContext(ctx, "serving the waiting page", "address", listener.Addr().String())
		return gateway.ServePage(ctx, listener, wake.Visit(environments, p.process.Log), p.process.Log)
	}}
}

// findWaitingPage looks up wake.address, since an EndpointSlice holds no names. With none set, it gives the zero address.
func (p *Previews) findWaitingPage(ctx context.Context) (netip.AddrPort, error) {
	host, portText, _ := net.SplitHostPort(p.process.Config.Wake.Address) // the configuration has checked both parts
	port, _ := strconv.ParseUint(portText, 10, 16)
	if host == "" {
		return netip.AddrPort{}, nil
	}
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("wake.address: %w", err)
	}
	// The least, so that every replica picks the same one.
	return netip.AddrPortFrom(slices.MinFunc(addresses, netip.Addr.Compare).Unmap(), uint16(port)), nil
}
