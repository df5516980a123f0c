package config

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
)

// Capability tunes the capabilities written in Go.
type Capability struct {
	IgnoredNamespaces []string `json:"ignoredNamespaces,omitempty" help:"NAMES of namespaces that no policy or capability acts in; * matches any text"`
	OnError           string   `json:"onError,omitempty" enum:"reject,audit,ignore" help:"what a capability's error or panic does to a request; unless set here or in the module, reject"`
	ReconcileOrder    string   `json:"reconcileOrder" default:"kindNsName" enum:"kind,kindNs,kindNsName,global" help:"which reconciles run one at a time, unless a capability chooses"`
	Watch             Watch    `json:"watch"`
}

// Watch holds the timeouts of the capabilities' watches.
type Watch struct {
	Lease       metav1.Duration `json:"lease" default:"15s" help:"how long a silent replica keeps the watches before another takes over"`
	IdleTimeout metav1.Duration `json:"idleTimeout" default:"150s" help:"the silence after which a watch reconnects"`
	Tolerance   metav1.Duration `json:"tolerance" default:"3m" help:"how long a watch may keep failing before /healthz fails"`
}

func (c *Config) validateCapability(p *fault.Problems) {
	for _, namespace := range c.IgnoredNamespaces {
		flaws := validation.IsDNS1123Label(strings.ReplaceAll(namespace, "*", "x"))
		p.Require(len(flaws) == 0, "ignoredNamespaces: %q is neither a namespace's name nor a pattern with *", namespace)
	}
	shortest := min(c.Watch.Lease.Duration, c.Watch.IdleTimeout.Duration, c.Watch.Tolerance.Duration)
	p.Require(shortest >= time.Second, "watch.lease, watch.idleTimeout and watch.tolerance must be at least 1s")
}
