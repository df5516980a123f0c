package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

const (
	// maxProblems keeps a summary small when every write of a report is refused.
	maxProblems = 20
	// maxNamespaceCounts does so in a cluster of many namespaces.
	maxNamespaceCounts = 1000
)

// A Summary is the counts of one audit.
type Summary struct {
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished,omitzero"`
	// Revision is that of the policies when it started.
	Revision string `json:"revision"`
	// Objects counts those that were judged, and Violating those of them with a finding.
	Objects   int `json:"objects"`
	Violating int `json:"violating"`
	// Policies has those with no findings too.
	Policies []*Counts `json:"policies"`
	// Namespaces counts findings by policy and then by namespace, which is "" for the cluster's own objects.
	// It holds the first 1,000 such pairs.
	Namespaces map[string]map[string]int `json:"namespaces,omitempty"`
	// Problems name what could not be enforced, read or written, each with the cause. With any, the counts may be too low.
	Problems []string `json:"problems,omitempty"`
}

// Counts are one policy's findings by action, its own failures, and the objects that were excused from it.
type Counts struct {
	Policy string `json:"policy"`
	// Constraint is the kind of a Gatekeeper constraint.
	Constraint string `json:"constraint,omitempty"`
	Deny       int    `json:"deny,omitempty"`
	Warn       int    `json:"warn,omitempty"`
	Audit      int    `json:"audit,omitempty"`
	Errors     int    `json:"errors,omitempty"`
	Excused    int    `json:"excused,omitempty"`
}

// Last gives the summary of a module's last whole audit, or nil if none has finished. It needs no [Auditor].
func Last(ctx context.Context, kube *kubeclient.Client, module naming.Module) (*Summary, error) {
	stored, err := progressStore{kube, module}.get(ctx)
	return stored.Last, err
}

// ByPolicy adds up the counts of constraints of different kinds that share a name, as Namespaces does.
func (s *Summary) ByPolicy() map[string]Counts {
	byName := map[string]Counts{}
	for _, c := range s.Policies {
		sum := byName[c.Policy]
		byName[c.Policy] = Counts{
			Policy: c.Policy,
			Deny:   sum.Deny + c.Deny, Warn: sum.Warn + c.Warn, Audit: sum.Audit + c.Audit,
			Errors: sum.Errors + c.Errors, Excused: sum.Excused + c.Excused,
		}
	}
	return byName
}

func (c *Counts) add(finding policies.Finding) {
	switch {
	case finding.Error:
		c.Errors++
	case finding.Action == policies.Deny:
		c.Deny++
	case finding.Action == policies.Warn:
		c.Warn++
	default:
		c.Audit++
	}
}

func (s *Summary) countsOf(policy, constraint string) *Counts {
	i := slices.IndexFunc(s.Policies, func(c *Counts) bool { return c.Policy == policy && c.Constraint == constraint })
	if i < 0 {
		i, s.Policies = len(s.Policies), append(s.Policies, &Counts{Policy: policy, Constraint: constraint})
	}
	return s.Policies[i]
}

func (s *Summary) countIn(namespace, policy string) {
	if s.Namespaces[policy][namespace] > 0 {
		s.Namespaces[policy][namespace]++
		return
	}
	pairs := 0
	for _, namespaces := range s.Namespaces {
		pairs += len(namespaces)
	}
	if pairs >= maxNamespaceCounts {
		return
	}

	if s.Namespaces == nil {
		s.Namespaces = map[string]map[string]int{}
	}
	if s.Namespaces[policy] == nil {
		s.Namespaces[policy] = map[string]int{}
	}
	s.Namespaces[policy][namespace] = 1
}

// countsNamed is for exceptions, which know a policy by its name alone.
func (s *Summary) countsNamed(policy string) *Counts {
	if i := slices.IndexFunc(s.Policies, func(c *Counts) bool { return c.Policy == policy }); i >= 0 {
		return s.Policies[i]
	}
	return s.countsOf(policy, "")
}

func (s *Summary) note(problems ...string) {
	for _, problem := range problems {
		if problem = shorten(problem, 2*maxMessageBytes); len(s.Problems) < maxProblems && !slices.Contains(s.Problems, problem) {
			s.Problems = append(s.Problems, problem)
		}
	}
}

func (s *Summary) actions() []state.Action {
	actions := []state.Action{state.NewAction("cluster", fmt.Sprintf("audited %d objects, %d with findings", s.Objects, s.Violating), nil)}
	for _, problem := range s.Problems {
		actions = append(actions, state.NewAction("cluster", "left out", errors.New(problem)))
	}
	return actions
}
