// Package gatekeeper is the dialect of Gatekeeper's ConstraintTemplates, constraints and Config.
// Start at [Dialect]. Each constraint becomes a policy, whose program is its template's Rego with its parameters.
package gatekeeper

import (
	"cmp"
	"errors"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego"
)

const (
	templatesGroup   = "templates.gatekeeper.sh"
	constraintsGroup = "constraints.gatekeeper.sh"
)

// Dialect compiles Gatekeeper's objects.
var Dialect = policies.Dialect{Reads: reads, Compile: compile}

// reads leaves out test suites and status objects, which enforce nothing.
func reads(doc document.Document) bool {
	prefix, ours := strings.CutSuffix(policies.Group(doc), ".gatekeeper.sh")
	return ours && prefix != "test" && prefix != "status" && prefix != "gator"
}

func compile(content policies.Content, options policies.Settings) (policies.Set, error) {
	settings := &config{exclusions: map[policies.Point][]string{}}
	var templateDocs, constraintDocs []document.Document
	var errs []error
	for _, doc := range content.Documents {
		switch kind := doc.Object().GroupVersionKind().GroupKind(); {
		case kind.Group == templatesGroup:
			templateDocs = append(templateDocs, doc)
		case kind.Group == constraintsGroup:
			constraintDocs = append(constraintDocs, doc)
		case kind.String() == "Config.config.gatekeeper.sh", kind.String() == "SyncSet.syncset.gatekeeper.sh":
			errs = append(errs, settings.add(doc))
		default:
			reason := cmp.Or(unsupported[kind.Group], "Postern has no use for "+kind.Group)
			errs = append(errs, doc.Errorf("%s %s is not supported: %s", kind.Kind, doc.Object().GetName(), reason))
		}
	}
	templates, err := compileTemplates(rego.NewEngine(options), templateDocs)
	if err := errors.Join(append(errs, err)...); err != nil {
		return policies.Set{}, err
	}

	constraints, err := inParallel(constraintDocs, func(doc document.Document) (*policies.Policy, error) {
		template := templates[doc.Object().GetKind()]
		if template == nil {
			return nil, constraintError(doc, errors.New("no ConstraintTemplate defines its kind"))
		}
		return template.constrain(doc, settings)
	})
	if err != nil {
		return policies.Set{}, err
	}
	return policies.Set{Policies: constraints}, sortConstraints(constraints)
}

var unsupported = map[string]string{
	"mutations.gatekeeper.sh":    "write the mutation as a patch rule in Rego",
	"externaldata.gatekeeper.sh": "policies cannot call external data providers",
	"expansion.gatekeeper.sh":    "postern check applies Pod policies to workloads by itself",
}

// inParallel maps documents on every core, and keeps the order of results and errors.
func inParallel[T any](docs []document.Document, compile func(document.Document) (T, error)) ([]T, error) {
	results, errs := make([]T, len(docs)), make([]error, len(docs))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, doc := range docs {
		group.Go(func() error {
			results[i], errs[i] = compile(doc)
			return nil
		})
	}
	return results, errors.Join(group.Wait(), errors.Join(errs...))
}
