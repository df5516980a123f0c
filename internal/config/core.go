package config

import (
	"net/url"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
)

// Core is what every command takes.
type Core struct {
	Name naming.Module `json:"name" default:"postern" help:"the install's NAME, which scopes its namespaces, webhooks, ownership and Redis keys"`
	Log  Log           `json:"log"`
}

// Log says what goes to standard error.
type Log struct {
	Level  string `json:"level" default:"info" enum:"debug,info,warn,error" help:"the least LEVEL to log"`
	Format string `json:"format,omitempty" enum:"json,text" help:"the log's FORMAT; unless set, json for a gateway whose log is not a terminal"`
}

// Cluster names the cluster that holds Postern's state, and the Redis that caches it.
type Cluster struct {
	Kubeconfig    string     `json:"kubeconfig,omitempty" path:"true" help:"the kubeconfig FILE; else KUBECONFIG, the pod's service account, then ~/.kube/config"`
	Context       string     `json:"context,omitempty" help:"the NAME of the kubeconfig's context"`
	EKS           EKS        `json:"eks,omitzero" doc:"An EKS cluster, as on Lambda"`
	Redis         string     `json:"redis,omitempty" help:"the URL of a Redis to cache in: redis://, redis+sentinel:// or redis+cluster://, and rediss for TLS"`
	RedisPassword secret.Ref `json:"redisPassword,omitzero" help:"Redis's password"`
	RedisCA       string     `json:"redisCA,omitempty" flag:"redis-ca" path:"true" help:"a PEM FILE with the authority behind Redis's certificate"`
}

// Client says how a command reaches a gateway.
type Client struct {
	Gateway   string     `json:"gateway,omitempty" help:"call the gateway at this URL instead of doing the work in this process"`
	GatewayCA string     `json:"gatewayCA,omitempty" path:"true" help:"a PEM FILE with the authority behind the gateway's certificate"`
	APIToken  secret.Ref `json:"apiToken,omitzero" help:"the bearer token of the gateway's API"`

	GatewayAudience string `json:"gatewayAudience" default:"postern" help:"the NAME of the audience that a GitHub Actions job asks a token for"`
}

func (c *Config) validateCore(p *fault.Problems) {
	p.Add("name", c.Name.Validate())
	p.Require(c.Gateway == "" || isBaseURL(c.Gateway), "gateway: it must look like https://host:port")
}

func isBaseURL(text string) bool {
	address, err := url.Parse(text)
	isHTTP := err == nil && (address.Scheme == "http" || address.Scheme == "https")
	return isHTTP && address.Host != "" && address.User == nil && address.RawQuery == ""
}
