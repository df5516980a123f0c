package admission

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
)

// maxRoutes bounds the index against a caller that invents kinds.
const maxRoutes = 4096

// A step is one policy in one phase.
type step struct {
	policy     *policies.Policy
	phase      policies.Phase
	matcher    match.Matcher
	exceptions []*policies.Exception
}

// binding describes the step to those who register webhooks and grant rights.
func (s *step) binding() Binding {
	var excepted match.Rules
	for _, exception := range s.exceptions {
		excepted = append(excepted, exception.Rules...)
	}
	return Binding{
		Name:            s.policy.Name,
		Phase:           s.phase,
		Rules:           s.policy.Rules,
		OnError:         s.policy.OnError.OrDefault(),
		Authorizes:      s.policy.Authorizes,
		SideEffects:     s.policy.SideEffects,
		Inventory:       s.policy.Inventory,
		ReadsNamespaces: s.policy.ReadsNamespace || selectsNamespaces(s.policy.Rules) || selectsNamespaces(excepted),
		Parents:         match.Parents(s.policy.Rules, excepted),
	}
}

func selectsNamespaces(rules match.Rules) bool {
	return slices.ContainsFunc(rules, func(rule match.Rule) bool { return rule.NamespaceSelector != nil })
}

// checkPolicy refuses a policy written in Go that no request could reach. A dialect has checked the others.
func checkPolicy(policy *policies.Policy) error {
	switch {
	case policy.Name == "" || !policy.Mutates() && !policy.Validates():
		return errors.New("a policy needs a name and a program")
	case !slices.Contains([]policies.OnError{policies.Reject, policies.AuditError, policies.IgnoreError}, policy.OnError.OrDefault()):
		return fmt.Errorf("onError %q is not reject, audit or ignore", policy.OnError)
	}
	_, err := match.Compile(policy.Rules...)
	return err
}

// A chain is the steps in the order in which they run, with an index from a request's route to those that can match it.
type chain struct {
	set   *policies.Set
	steps []*step

	mutex sync.RWMutex
	index map[route][]*step
}

// A route is the part of a request that webhook rules select on. All requests with one route have the same candidates.
type route struct {
	phase                  policies.Phase
	kind, ownKind          schema.GroupVersionKind
	resource               schema.GroupVersionResource
	subresource, operation string
}

func newChain(set *policies.Set, capabilities []*policies.Policy) *chain {
	c := &chain{set: set, index: map[route][]*step{}}
	for _, policy := range slices.Concat(set.Policies, capabilities) {
		if policy.Mutates() {
			c.add(policy, policies.Mutate)
		}
		if policy.Validates() {
			c.add(policy, policies.Validate)
		}
	}
	return c
}

func (c *chain) add(policy *policies.Policy, phase policies.Phase) {
	s := &step{policy: policy, phase: phase}
	// The rules were compiled once already, when the policy was loaded or checked.
	s.matcher, _ = match.Compile(policy.Rules...)
	for i := range c.set.Exceptions {
		if exception := &c.set.Exceptions[i]; exception.Names(policy.Name) {
			s.exceptions = append(s.exceptions, exception)
		}
	}
	c.steps = append(c.steps, s)
}

// candidates gives the steps that may match, so that the others cost a request nothing.
func (c *chain) candidates(phase policies.Phase, request *match.Attributes) []*step {
	key := route{phase, request.Kind, request.RouteKind(true), request.Resource, request.Subresource, request.Operation}
	c.mutex.RLock()
	steps, known := c.index[key]
	c.mutex.RUnlock()
	if known {
		return steps
	}

	steps = c.stepsCovering(phase, request)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.index) >= maxRoutes {
		clear(c.index)
	}
	c.index[key] = steps
	return steps
}

func (c *chain) stepsCovering(phase policies.Phase, request *match.Attributes) []*step {
	var steps []*step
	for _, s := range c.steps {
		if s.phase == phase && s.matcher.CoversRoute(request) {
			steps = append(steps, s)
		}
	}
	return steps
}
