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
	IgnoredNamespaces []string       `json:"ignoredNamespaces,omitempty" help:"the NAMESPACES that no policy or capability acts in; * matches any text"`
	OnError           string         `json:"onError,omitempty" enum:"reject,audit,ignore" help:"what a capability's error or panic does to a request; unless set here or in the module, reject"`
	ReconcileOrder    string         `json:"reconcileOrder" default:"kindNsName" enum:"kind,kindNs,kindNsName,global" help:"which reconciles run one at a time, unless a capability chooses"`
	Admission         AdmissionScope `json:"admission"`
	Watch             Watch          `json:"watch"`
}

// AdmissionScope narrows admission, and leaves the watches as they are.
type AdmissionScope struct {
	IgnoredNamespaces []string `json:"ignoredNamespaces,omitempty" help:"further NAMESPACES that nothing judges or mutates, but that capabilities still watch"`
}

// Watch holds the scope and the timeouts of the capabilities' watches.
type Watch struct {
	IgnoredNamespaces []string `json:"ignoredNamespaces,omitempty" help:"further NAMESPACES that no capability watches, reconciles or finalizes, but that admission still covers"`

	Lease       metav1.Duration `json:"lease" default:"15s" help:"how long a silent replica keeps the watches before another takes over"`
	IdleTimeout metav1.Duration `json:"idleTimeout" default:"150s" help:"the silence after which a watch reconnects"`
	Tolerance   metav1.Duration `json:"tolerance" default:"3m" help:"how long a watch may keep failing before /healthz fails"`
}

func (c *Config) validateCapability(p *fault.Problems) {
	requireNamespaceGlobs(p, "ignoredNamespaces", c.IgnoredNamespaces)
	requireNamespaceGlobs(p, "admission.ignoredNamespaces", c.Admission.IgnoredNamespaces)
	requireNamespaceGlobs(p, "watch.ignoredNamespaces", c.Watch.IgnoredNamespaces)
	shortest := min(c.Watch.Lease.Duration, c.Watch.IdleTimeout.Duration, c.Watch.Tolerance.Duration)
	p.Require(shortest >= time.Second, "watch.lease, watch.idleTimeout and watch.tolerance must be at least 1s")
}

func requireNamespaceGlobs(p *fault.Problems, key string, globs []string) {
	for _, glob := range globs {
		flaws := validation.IsDNS1123Label(strings.ReplaceAll(glob, "*", "x"))
		p.Require(len(flaws) == 0, "%s: %q is neither a namespace's name nor a pattern with *", key, glob)
	}
}
