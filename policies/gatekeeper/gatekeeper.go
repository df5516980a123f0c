// Package gatekeeper is the dialect of Gatekeeper's objects. Start at [Dialect].
//
// Each constraint becomes a policy, whose program is its template's Rego or CEL with its parameters. So does each mutator,
// in mutator.go, and each ExpansionTemplate, in expansion.go. Configs, SyncSets and Providers are settings that they share.
package gatekeeper

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/gatekeeper/internal/provider"
	"postern.dev/postern/policies/rego"
)

const (
	groupSuffix      = ".gatekeeper.sh"
	templatesGroup   = "templates" + groupSuffix
	constraintsGroup = "constraints" + groupSuffix
)

// Dialect compiles Gatekeeper's objects.
var Dialect = policies.Dialect{Reads: reads, Compile: compile}

// reads leaves out test suites and status objects, which enforce nothing.
func reads(doc document.Document) bool {
	prefix, ours := strings.CutSuffix(policies.Group(doc), groupSuffix)
	return ours && prefix != "test" && prefix != "status" && prefix != "gator"
}

// objects are the documents that become policies, by what they are.
type objects struct {
	templates, constraints, mutators, expansions []document.Document
}

func compile(content policies.Content, options policies.Settings) (policies.Set, error) {
	settings := &config{exclusions: map[policies.Point][]string{}, providers: provider.Providers{}}
	docs, err := classify(content.Documents, settings, options)
	if err != nil {
		return policies.Set{}, err
	}
	mutators, mutatorsErr := compileMutators(docs.mutators, settings)
	constraints, constraintsErr := compileConstraints(docs, settings, options)
	if len(content.Stored) > 0 {
		keepToOwnOperations(constraints.Policies)
	}
	expansions, expansionsErr := compileExpansions(docs.expansions, settings)
	own := notices(content.Documents, constraints.Policies, options)
	return policies.Set{
		Policies: slices.Concat(mutators.Policies, constraints.Policies, expansions.Policies),
		Notices:  slices.Concat(mutators.Notices, constraints.Notices, expansions.Notices, own),
	}, errors.Join(mutatorsErr, constraintsErr, expansionsErr)
}

// keepToOwnOperations spares constraints the deletes that other policies ask for. Else whoever may write
// a policy in one namespace could have the constraints deny deletes in all the others.
func keepToOwnOperations(constraints []*policies.Policy) {
	for _, constraint := range constraints {
		for i, rule := range constraint.Rules {
			constraint.Rules[i].Operations = rule.WithDefaults().Operations
		}
	}
}

// classify also reads the documents that are settings.
func classify(all []document.Document, settings *config, options policies.Settings) (docs objects, err error) {
	var errs []error
	for _, doc := range all {
		switch kind := doc.Object().GroupVersionKind().GroupKind(); {
		case kind.Group == templatesGroup:
			docs.templates = append(docs.templates, doc)
		case kind.Group == constraintsGroup:
			docs.constraints = append(docs.constraints, doc)
		case kind.Group == "mutations"+groupSuffix && mutatorKinds[kind.Kind] != nil:
			docs.mutators = append(docs.mutators, doc)
		case kind.Group == "expansion"+groupSuffix && kind.Kind == ExpansionKind:
			docs.expansions = append(docs.expansions, doc)
		case kind.String() == "Config.config.gatekeeper.sh", kind.String() == "SyncSet.syncset.gatekeeper.sh":
			errs = append(errs, settings.add(doc))
		case kind.String() == "Provider.externaldata.gatekeeper.sh":
			errs = append(errs, objectError(doc, settings.addProvider(doc, options.ExternalData)))
		default:
			errs = append(errs, doc.Errorf("%s is not supported: Postern runs no such kind of %s", describe(doc), kind.Group))
		}
	}
	return docs, errors.Join(errs...)
}

func compileConstraints(docs objects, settings *config, options policies.Settings) (set policies.Set, err error) {
	engine := rego.NewEngine(options).WithExternalData(settings.providers.ExternalData)
	templates, err := templateCompiler{engine, settings, options}.compileAll(docs.templates)
	if err != nil {
		return policies.Set{}, err
	}
	for _, template := range templates {
		set.Notices = append(set.Notices, template.notices...)
		if len(template.operations) == 0 {
			template.operations = options.ConstraintOperations
		}
	}

	set.Policies, err = inParallel(docs.constraints, func(doc document.Document) (*policies.Policy, error) {
		template := templates[doc.Object().GetKind()]
		if template == nil {
			return nil, constraintError(doc, errors.New("no ConstraintTemplate defines its kind"))
		}
		return template.constrain(doc, settings)
	})
	if err != nil {
		return policies.Set{}, err
	}
	return set, sortPolicies(set.Policies, byNameAndKind)
}

// inParallel maps documents on every core, and keeps the order of results and errors.
func inParallel[T any](docs []document.Document, compile func(document.Document) (T, error)) ([]T, error) {
	results, errs := make([]T, len(docs)), make([]error, len(docs))
	var taken atomic.Int64
	var workers sync.WaitGroup // a goroutine for each document would grow a deep stack each time
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := taken.Add(1) - 1; i < int64(len(docs)); i = taken.Add(1) - 1 {
				results[i], errs[i] = compile(docs[i])
			}
		})
	}
	workers.Wait()
	return results, errors.Join(errs...)
}
