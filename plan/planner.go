package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
)

// A planner holds what one step of [New] leaves for the next.
type planner struct {
	options  Options
	report   *report
	expander *expander
	catalog  *catalog
	env      environment
	shared   []*item
	// unwanted holds the objects that the options removed, and the hooks that do not run.
	unwanted []*item
	// idle holds those of them that an earlier push has made: Helm's install hooks, in an upgrade.
	idle []*item
	// images holds the names of the images as they were written.
	images map[string]bool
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
		options:  options,
		report:   &report{},
		expander: &expander{variables: options.Variables},
		catalog:  newCatalog(options),
		env:      environment{namespace: options.Namespace, sources: map[string]bool{"": true, "default": true, options.Namespace: true}},
	}
	for _, step := range []func(){
		func() { p.options = expandOptions(options, p.expander, p.report) },
		func() { p.read(objects) },
		func() { applyPatches(p.env.items, options.Patches, p.expander, p.report) },
		p.selectObjects,
		p.rewrite,
		p.checkSizes,
		p.checkImages,
		p.order,
	} {
		step()
		if len(p.report.problems) > 0 {
			return nil, p.report.err()
		}
	}

	return &Plan{
		Shared:        declarations(p.shared),
		Namespace:     namespaceDeclaration(p.options),
		Objects:       declarations(p.env.items),
		CopiedSecrets: slices.Clone(options.CopiedSecrets),
		Host:          p.options.Host,
		Changes:       p.report.changes,
		Warnings:      p.report.warnings,
	}, nil
}

func (p *planner) read(objects []Object) {
	// Shared objects outlive any one environment, so they get none of its variables.
	p.shared = readItems(p.options.Shared, true, &expander{}, p.report)
	p.shared = prepareShared(p.shared, p.options.SharedNamespace, p.catalog)

	extra := readItems(p.options.Extra, true, p.expander, p.report)
	p.env.items = slices.Concat(extra, readItems(objects, false, p.expander, p.report))
}

// selectObjects decides which objects the environment has.
func (p *planner) selectObjects() {
	for _, it := range p.env.items {
		p.env.sources[it.writtenFor] = true
		if it.is("", "Namespace") {
			p.env.sources[it.name] = true
		}
	}
	p.env.items = slices.DeleteFunc(p.env.items, isNamespace)
	removed := p.dropUnwanted()
	scheduled, left := schedule(p.env.items, p.options.Upgrades)
	p.env.items = distinct(scheduled)
	p.unwanted = slices.Concat(removed, left)
	p.idle = slices.DeleteFunc(left, func(it *item) bool { return !isHookOf(it, "install") })

	p.catalog.addDefinitions(p.env.items)
	for _, it := range p.env.items {
		p.catalog.admit(it, p.options.CopiedSecrets)
	}
	if len(p.report.problems) == 0 && !slices.ContainsFunc(p.env.items, func(it *item) bool { return !it.trusted }) {
		p.report.add(fault.Invalid.Errorf("there are no objects to plan, apart from Namespaces and what is dropped"))
	}
}

// rewrite makes the objects fit to live beside other environments.
func (p *planner) rewrite() {
	options := p.options
	if options.Host != "" {
		rewriteHosts(p.env.items, options.Host, options.Expose != nil)
	}
	if options.Expose != nil {
		p.env.items = expose(p.env.items, *options.Expose, options.Host, p.expander, p.report)
	}
	if protection := options.protection(); protection != nil {
		protect(p.env.items, *protection, p.expander, p.report)
	}

	moved := p.env.movedServices(p.idle)
	p.images = imageNames(slices.Concat(p.env.items, p.unwanted))
	pods := podRewriter{images: options.Images, pullSecrets: options.ImagePullSecrets, moved: moved, expander: p.expander}
	for _, it := range p.env.items {
		dropClusterState(it)
		p.env.place(it)
		label(it, options.Labels, options.Annotations)
		dropExclusiveFields(it, p.env.items)
		pods.rewrite(it)
		moved.rewriteData(it)
		yieldToAutoscaler(it, p.env.items)
		p.env.confineRBAC(it, options.Grantable)
	}
}

func (p *planner) order() {
	linkAnnotated(p.shared, nil)
	linkAnnotated(p.env.items, slices.Concat(p.shared, p.unwanted))
	for _, it := range p.env.items {
		it.dependsOn = slices.DeleteFunc(it.dependsOn, func(other *item) bool { return slices.Contains(p.unwanted, other) })
	}
	linkShared(p.shared)
	linkHooks(p.env.items)
	p.shared = sorted(p.shared)
	p.env.items = sorted(p.env.items)
}
