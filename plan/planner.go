package plan

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
)

const maxProblems = 50

// planner carries one call of New through its steps.
type planner struct {
	Options
	expander expander
	items    []*item
	shared   []*item
	defined  map[schema.GroupKind]*item
	scopes   map[schema.GroupVersionKind]Scope
	// sourceNamespaces are those that the objects were written for.
	sourceNamespaces map[string]bool

	changes  []Change
	problems []error
}

// New plans an environment. Its error lists every problem of the first step
// that found any, each with its file and line; a cycle is a *CycleError.
func New(objects []Object, options Options) (*Plan, error) {
	switch {
	case len(objects) == 0:
		return nil, fault.Invalid.Errorf("there are no objects to plan")
	case len(objects)+len(options.Shared) > MaxObjects:
		return nil, fault.TooLarge.Errorf("%d objects are more than the %d that a plan takes", len(objects)+len(options.Shared), MaxObjects)
	case len(validation.IsDNS1123Label(options.Namespace)) > 0:
		return nil, fault.Invalid.Errorf("%q is not a valid name for a namespace", options.Namespace)
	}
	p := &planner{
		Options:          options,
		expander:         expander{Variables: options.Variables},
		defined:          map[schema.GroupKind]*item{},
		scopes:           map[schema.GroupVersionKind]Scope{},
		sourceNamespaces: map[string]bool{"": true, "default": true, options.Namespace: true},
	}
	for _, step := range []func(){
		p.expandOptions,
		func() { p.readShared(); p.read(objects) },
		p.applyPatches,
		p.selectObjects,
		p.rewrite,
		p.order,
	} {
		if step(); len(p.problems) > 0 {
			return nil, p.failure()
		}
	}
	return &Plan{
		Shared:        declarations(p.shared),
		Namespace:     p.namespaceDeclaration(),
		Objects:       declarations(p.items),
		CopiedSecrets: slices.Clone(p.CopiedSecrets),
		Host:          p.Host,
		Changes:       p.changes,
	}, nil
}

// rewrite makes the objects fit to live beside other environments.
func (p *planner) rewrite() {
	p.rewriteHosts()
	p.expose()
	moved := p.movedServices()
	for _, it := range p.items {
		p.dropClusterState(it)
		p.place(it)
		p.label(it)
		p.freeClaims(it)
		p.rewritePod(it, moved)
		p.rewriteSettings(it, moved)
		p.yieldToAutoscaler(it)
		p.confineRBAC(it)
	}
}

func (p *planner) changed(it *item, field, format string, args ...any) {
	p.changes = append(p.changes, Change{Object: it.id, Field: field, Message: fmt.Sprintf(format, args...)})
}

func (p *planner) invalid(it *item, field, format string, args ...any) {
	p.problems = append(p.problems, fault.Invalid.Wrap(it.errorf(field, format, args...)))
}

func (p *planner) refuse(it *item, field, format string, args ...any) {
	p.problems = append(p.problems, fault.Denied.Wrap(it.errorf(field, format, args...)))
}

// failure joins the problems. The whole is a refusal only if each of them is.
func (p *planner) failure() error {
	kind := fault.Denied
	if i := slices.IndexFunc(p.problems, func(err error) bool { return fault.KindOf(err) != fault.Denied }); i >= 0 {
		kind = fault.KindOf(p.problems[i])
	}
	if more := len(p.problems) - maxProblems; more > 0 {
		p.problems = append(p.problems[:maxProblems], fmt.Errorf("and %d more", more))
	}
	return kind.Wrap(errors.Join(p.problems...))
}
