package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// maxRoutes bounds the index against a caller that invents kinds.
const maxRoutes = 4096

// A link is a policy or a step, in one phase.
type link struct {
	Binding
	matcher match.Matcher
	// asked covers what the link's webhook rules ask the apiserver for.
	asked      match.Matcher
	exceptions []*policies.Exception

	policy *policies.Policy
	run    func(context.Context, *Request) (Result, error)
}

func (l *link) isConstraint() bool { return l.policy != nil && l.policy.Constraint != "" }

func (l *link) actionAt(point policies.Point) policies.Action {
	if l.policy == nil {
		return policies.Deny
	}
	return l.policy.ActionAt(point)
}

func newLink(binding Binding) (l link, err error) {
	l.Binding = binding
	l.OnError = cmp.Or(l.OnError, policies.Reject)
	l.ReadsNamespaces = l.ReadsNamespaces || selectsNamespaces(l.Rules)
	if l.matcher, err = match.Compile(l.Rules...); err != nil {
		return l, err
	}
	l.asked, err = match.Compile(withDefaults(l.Rules)...)
	return l, err
}

func withDefaults(rules match.Rules) match.Rules {
	if len(rules) == 0 {
		rules = match.Rules{{}}
	}
	narrowed := make(match.Rules, len(rules))
	for i, rule := range rules {
		narrowed[i] = rule.WithDefaults()
	}
	return narrowed
}

func selectsNamespaces(rules match.Rules) bool {
	return slices.ContainsFunc(rules, func(rule match.Rule) bool { return rule.NamespaceSelector != nil })
}

func stepLinks(steps []Step) ([]link, error) {
	links := make([]link, len(steps))
	for i, step := range steps {
		l, err := newLink(step.Binding)
		switch {
		case err != nil:
		case step.Name == "" || step.Run == nil:
			err = errors.New("a step needs a name and a function")
		case step.Phase != Mutate && step.Phase != Validate:
			err = fmt.Errorf("phase %q is not mutate or validate", step.Phase)
		case !slices.Contains([]policies.OnError{policies.Reject, policies.AuditError, policies.IgnoreError}, l.OnError):
			err = fmt.Errorf("onError %q is not reject, audit or ignore", l.OnError)
		}
		if err != nil {
			return nil, fault.Invalid.Errorf("%s: %w", step.Name, err)
		}
		l.run = step.Run
		links[i] = l
	}
	return links, nil
}

// A chain is one set's policies and the steps, with an index from a request's route to those that can match it.
type chain struct {
	set   *policies.Set
	links []link

	mutex sync.RWMutex
	index map[route][]*link
}

type route struct {
	phase                  Phase
	kind, ownKind          schema.GroupVersionKind
	resource               schema.GroupVersionResource
	subresource, operation string
}

func newChain(set *policies.Set, steps []link) *chain {
	c := &chain{set: set, index: map[route][]*link{}}
	for _, policy := range set.Policies {
		if policy.Mutates {
			c.links = append(c.links, policyLink(policy, Mutate))
		}
		if policy.Validates {
			c.links = append(c.links, policyLink(policy, Validate))
		}
	}
	c.links = append(c.links, steps...)
	for i := range c.links {
		l := &c.links[i]
		for j := range set.Exceptions {
			if exception := &set.Exceptions[j]; exception.Names(l.Name) {
				l.exceptions = append(l.exceptions, exception)
				l.ReadsNamespaces = l.ReadsNamespaces || selectsNamespaces(exception.Rules)
			}
		}
	}
	return c
}

func policyLink(policy *policies.Policy, phase Phase) link {
	l, _ := newLink(Binding{ // the rules were compiled once already, at load
		Name:            policy.Name,
		Phase:           phase,
		Rules:           policy.Rules,
		OnError:         policy.OnError,
		Inventory:       policy.Inventory,
		ReadsNamespaces: policy.ReadsNamespace(),
	})
	l.policy = policy
	return l
}

// candidates gives the links that may match, so that the others cost a request nothing.
func (c *chain) candidates(phase Phase, request *match.Request) []*link {
	key := route{phase, request.Kind, request.RouteKind(true), request.Resource, request.Subresource, request.Operation}
	c.mutex.RLock()
	links, known := c.index[key]
	c.mutex.RUnlock()
	if known {
		return links
	}

	links = c.route(phase, request)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.index) >= maxRoutes {
		clear(c.index)
	}
	c.index[key] = links
	return links
}

func (c *chain) route(phase Phase, request *match.Request) []*link {
	var links []*link
	for i := range c.links {
		if l := &c.links[i]; l.Phase == phase && l.matcher.CoversRoute(request) && !l.sparesPodUpdate(request) {
			links = append(links, l)
		}
	}
	// A constraint judges a DELETE that the operator has registered by hand, as it would in Gatekeeper.
	// It stays out of one that arrives only because another binding asked for it.
	asked := func(l *link) bool { return l.asked.CoversRoute(request) }
	if slices.ContainsFunc(links, asked) {
		links = slices.DeleteFunc(links, func(l *link) bool { return l.isConstraint() && !asked(l) })
	}
	return links
}

func (l *link) sparesPodUpdate(request *match.Request) bool {
	return l.Phase == Mutate && l.policy != nil && !l.policy.MutatesPodUpdates &&
		request.Operation == match.Update && request.Kind.GroupKind() == schema.GroupKind{Kind: "Pod"}
}
