package config

import (
	"net"
	"strconv"

	"postern.dev/postern/internal/fault"
)

// Wake is the page that a visitor of a sleeping environment sees. The generated manifests set both keys.
type Wake struct {
	Listen  string `json:"listen,omitempty" help:"the ADDRESS at which serve answers with the waiting page, and with nothing else"`
	Address string `json:"address,omitempty" help:"the ADDRESS, as host:port, at which the ingress controller reaches that page; unless set, a visit wakes nothing"`
}

func (w Wake) validate(p *fault.Problems) {
	_, _, err := net.SplitHostPort(w.Listen)
	p.Require(w.Listen == "" || err == nil, "wake.listen: %q is not HOST:PORT", w.Listen)

	host, portText, _ := net.SplitHostPort(w.Address) // an error leaves both empty
	port, err := strconv.ParseUint(portText, 10, 16)
	p.Require(w.Address == "" || host != "" && err == nil && port != 0, "wake.address: %q is not HOST:PORT", w.Address)
}
