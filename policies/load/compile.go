// Package load makes a policy set of sources. [Compile] hands their content to each dialect,
// and a [Loader] does so again whenever a source changes.
package load

import (
	"cmp"
	"errors"
	"slices"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/gatekeeper"
	"postern.dev/postern/policies/kubernetes"
	"postern.dev/postern/policies/kyverno"
	"postern.dev/postern/policies/rego"
)

// dialects are in the order in which their policies run.
var dialects = []policies.Dialect{
	rego.Dialect,
	gatekeeper.Dialect,
	kubernetes.Dialect,
	kyverno.Dialect,
	policies.Exceptions,
}

// Parse reads a source's files, and keeps the documents that some dialect reads.
func Parse(source string, files bundle.Files) (*bundle.Bundle, error) {
	return bundle.Parse(source, files, isRead)
}

// isRead tells what Postern must either understand or refuse from what merely shares its folder.
func isRead(doc document.Document) bool {
	return slices.ContainsFunc(dialects, func(dialect policies.Dialect) bool { return dialect.Reads != nil && dialect.Reads(doc) })
}

// Sort makes content of documents that come from no source, as a test's do.
func Sort(docs []document.Document) (content policies.Content) {
	for _, doc := range docs {
		if isRead(doc) {
			content.Documents = append(content.Documents, doc)
		} else {
			content.Others = append(content.Others, doc)
		}
	}
	return content
}

// Compile makes one set of bundles. A zero limit takes its default.
func Compile(settings policies.Settings, bundles ...*bundle.Bundle) (*policies.Set, error) {
	content, err := bundle.Merge(bundles)
	if err != nil {
		return nil, err
	}
	return compileMerged(content, settings, bundles)
}

// compileMerged compiles content that has the bundles' in it.
func compileMerged(content policies.Content, settings policies.Settings, bundles []*bundle.Bundle) (*policies.Set, error) {
	set, err := CompileContent(content, settings)
	if err != nil {
		return nil, err
	}
	for _, b := range bundles {
		if !b.Contributes(set) {
			return nil, fault.Invalid.Errorf("policies %s: %w", b.Source, bundle.ErrEmpty)
		}
		set.Notices = append(set.Notices, unlistedPolicies(b)...).Sorted()
	}
	set.Revision = bundle.Revision(bundles)
	return set, nil
}

// CompileContent is Compile for what is already parsed. The set has no revision.
func CompileContent(content policies.Content, settings policies.Settings) (*policies.Set, error) {
	set, err := compileDialects(content, settings)
	if err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	set.Notices = slices.Concat(set.Notices, borrowedDeletes(set.Policies), idleExceptions(set, settings.Capabilities)).Sorted()
	return set, nil
}

// compileDialects gives what did compile, even with an error.
func compileDialects(content policies.Content, settings policies.Settings) (*policies.Set, error) {
	settings.Timeout = cmp.Or(settings.Timeout, policies.DefaultTimeout)
	settings.CompileCache = cmp.Or(settings.CompileCache, new(policies.CompileCache))
	settings.Memory = cmp.Or(settings.Memory, policies.DefaultMemory)

	if content.HasTemplate == nil {
		content.HasTemplate = templateFinder(content.Documents)
	}

	var set policies.Set
	var errs []error
	for _, dialect := range dialects {
		own := content
		own.Documents = nil
		for _, doc := range content.Documents {
			switch {
			case dialect.Reads == nil || !dialect.Reads(doc):
			case doc.Object().GroupVersionKind().Group == "":
				errs = append(errs, doc.Errorf("apiVersion %q is not a group and a version", doc.Object().GetAPIVersion()))
			default:
				own.Documents = append(own.Documents, doc)
			}
		}
		compiled, err := dialect.Compile(own, settings)
		set.Policies = append(set.Policies, compiled.Policies...)
		set.Exceptions = append(set.Exceptions, compiled.Exceptions...)
		set.DialectExceptions = append(set.DialectExceptions, compiled.DialectExceptions...)
		set.Notices = append(set.Notices, compiled.Notices...)
		set.Used = append(set.Used, compiled.Used...)
		errs = append(errs, err)
	}
	set.Notices = append(set.Notices, unreadPolicies(content, set.Used)...)
	return &set, errors.Join(errs...)
}

// Build packs what serving would load from the files, and refuses what it would refuse.
// It also gives the set that the bundle compiles to.
func Build(source string, files bundle.Files, options bundle.PackOptions) (*bundle.Packed, *policies.Set, error) {
	parsed, err := Parse(source, files)
	if err != nil {
		return nil, nil, err
	}
	if parsed.IsEmpty() {
		return nil, nil, fault.Invalid.Errorf("%s holds no Rego, data, templates, constraints or exceptions", source)
	}
	set, err := Compile(policies.Settings{}, parsed)
	if err != nil {
		return nil, nil, err
	}
	if err := set.Notices.Err(); err != nil {
		return nil, nil, err
	}
	packed, err := parsed.Pack(files, set.Used, rego.IsV0, options)
	return packed, set, err
}
