package config

import (
	"net"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
)

// Server is how the gateway listens and what it serves.
type Server struct {
	Listen         string          `json:"listen" default:"127.0.0.1:8080" help:"the ADDRESS to listen on"`
	TLS            TLS             `json:"tls,omitzero"`
	Functions      []string        `json:"functions,omitempty" enum:"mutate,validate,provision,status,teardown,runs,events,tick,watch,audit,monitor,doctor,console" help:"serve only these FUNCTIONS; unless set, all"`
	WebhookSecret  secret.Ref      `json:"webhookSecret,omitzero" help:"the path segment that the apiserver adds to /v1/mutate and /v1/validate"`
	RequestTimeout metav1.Duration `json:"requestTimeout" default:"25s" help:"the deadline of a call that brings none"`
	TickInterval   metav1.Duration `json:"tickInterval" default:"15s" help:"how often serve calls tick; 0 leaves that to a schedule of yours"`
	ShutdownDelay  metav1.Duration `json:"shutdownDelay,omitzero" help:"how long serve goes on answering, unready, after SIGTERM; unless above zero, 5s, or none on loopback"`
	MaxReviews     int             `json:"maxReviews" default:"128" help:"how many admission reviews may run at once"`
	MaxCalls       int             `json:"maxCalls" default:"32" help:"how many other calls may run at once"`
	MemoryMiB      int             `json:"memoryMiB,omitempty" flag:"memory-mib" help:"the memory to keep within, in MiB; unless set, the container's limit"`
	Wake           Wake            `json:"wake,omitzero" doc:"The page that a visitor of a sleeping environment sees"`
	Upkeep         Upkeep          `json:"upkeep" doc:"What an installed gateway does for its own webhooks"`

	AdvertiseAddress string     `json:"advertiseAddress,omitempty" help:"the IP ADDRESS at which a console in another process can ask this one for its decisions"`
	MonitorToken     secret.Ref `json:"monitorToken,omitzero" help:"the API token of the replicas that advertise an address; with it, the console shows their decisions"`
}

// TLS is the gateway's certificate, and the callers' that it accepts.
type TLS struct {
	Cert        string   `json:"cert,omitempty" path:"true" help:"the certificate, a PEM FILE that is read again when it changes"`
	Key         string   `json:"key,omitempty" path:"true" help:"the certificate's key, a PEM FILE"`
	ClientCA    string   `json:"clientCA,omitempty" path:"true" help:"a PEM FILE with the authority whose client certificates may call the webhooks"`
	ClientNames []string `json:"clientNames,omitempty" help:"accept only client certificates with these common NAMES"`
}

func (c *Config) validateServer(p *fault.Problems) {
	_, _, err := net.SplitHostPort(c.Listen)
	p.Require(err == nil, "listen: %q is not HOST:PORT", c.Listen)
	p.Require(c.AdvertiseAddress == "" || net.ParseIP(c.AdvertiseAddress) != nil,
		"advertiseAddress: %q is not an IP address", c.AdvertiseAddress)
	c.Wake.validate(p)
	p.Require((c.TLS.Cert == "") == (c.TLS.Key == ""), "tls.cert and tls.key go together")
	p.Require(len(c.TLS.ClientNames) == 0 || c.TLS.ClientCA != "", "tls.clientNames needs tls.clientCA")
	p.Require(c.MemoryMiB == 0 || c.MemoryMiB >= 128, "memoryMiB must be at least 128")
	p.Require(c.RequestTimeout.Duration > 0 && c.MaxReviews > 0 && c.MaxCalls > 0,
		"requestTimeout, maxReviews and maxCalls must be above zero")
}
