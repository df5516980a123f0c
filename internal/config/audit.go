package config

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
)

// Audit is the continuous audit of what is already in the cluster.
type Audit struct {
	Interval  metav1.Duration `json:"interval,omitzero" help:"how often tick audits the cluster; unless set, never"`
	Reports   bool            `json:"reports" default:"true" help:"write a PolicyReport for each object that the audit has findings on"`
	SkipOwned bool            `json:"skipOwned,omitempty" help:"leave out of the audit what a controller made, such as a Deployment's Pods"`
	PageSize  int             `json:"pageSize" default:"250" help:"how many objects the audit holds in memory at once"`
}

func (c *Config) validateAudit(p *fault.Problems) {
	p.Require(c.Audit.Interval.Duration >= 0, "audit.interval must not be negative")
	p.Require(c.Audit.PageSize > 0, "audit.pageSize must be above zero")
	p.Require(!slices.Contains(c.Functions, "audit") || slices.Contains(c.Functions, "tick"),
		"functions: audit is a task of tick, so it needs that too")
}
