package policies

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies/internal/reads"
)

const gatekeeperTarget = "admission.k8s.gatekeeper.sh"

// A template is a compiled ConstraintTemplate. Each has a compiler of its own, since the names of packages and libraries repeat.
type template struct {
	doc        document.Document
	kind       string
	schema     parameterSchema
	operations []string
	needs      []Need
	program    *program
}

type templateSpec struct {
	CRD struct {
		Spec struct {
			Names      struct{ Kind string }
			Validation struct {
				OpenAPIV3Schema map[string]any
				LegacySchema    *bool
			}
		}
	}
	Targets []struct {
		regoSource
		Target     string
		Operations []string
		Code       []struct {
			Engine string
			Source regoSource
		}
	}
}

type regoSource struct {
	Rego    string
	Libs    []string
	Version string
}

func compileTemplates(docs []document.Document) (map[string]*template, error) {
	compiled, err := inParallel(docs, compileTemplate)
	if err != nil {
		return nil, err
	}
	templates := map[string]*template{}
	for _, t := range compiled {
		if first := templates[t.kind]; first != nil {
			return nil, t.doc.Errorf("the template of %s is already at %s", t.kind, first.doc.Position())
		}
		templates[t.kind] = t
	}
	return templates, nil
}

func compileTemplate(doc document.Document) (*template, error) {
	object := doc.Object()
	refuse := func(format string, args ...any) error {
		return doc.Errorf("%s %s: %s", object.GetKind(), object.GetName(), fmt.Sprintf(format, args...))
	}
	var spec templateSpec
	if err := decodeLoosely(object.Object["spec"], &spec); err != nil {
		return nil, refuse("%v", err)
	}
	switch {
	case object.GetKind() != "ConstraintTemplate":
		return nil, refuse("the only kind in %s is ConstraintTemplate", templatesGroup)
	case spec.CRD.Spec.Names.Kind == "":
		return nil, refuse("it has no spec.crd.spec.names.kind")
	case len(spec.Targets) != 1 || spec.Targets[0].Target != gatekeeperTarget:
		return nil, refuse("it needs exactly one target, %s", gatekeeperTarget)
	}

	target := spec.Targets[0]
	source, path := target.regoSource, []string{"spec", "targets", "0"}
	for i, code := range target.Code {
		if source.Rego == "" && code.Engine == "Rego" {
			source, path = code.Source, append(path, "code", strconv.Itoa(i), "source")
		}
	}
	if source.Rego == "" {
		return nil, refuse("it has no Rego, and CEL-only templates are not supported")
	}
	validation := spec.CRD.Spec.Validation
	legacy := cmp.Or(validation.LegacySchema, new(object.GroupVersionKind().Version != "v1"))
	t := &template{doc: doc, kind: spec.CRD.Spec.Names.Kind, schema: parameterSchema{validation.OpenAPIV3Schema, *legacy}, operations: target.Operations}
	var err error
	if t.needs, err = syncNeeds(object.GetAnnotations()["metadata.gatekeeper.sh/requires-sync-data"]); err != nil {
		return nil, refuse("requires-sync-data: %v", err)
	}
	if err := t.compile(source, path); err != nil {
		return nil, fmt.Errorf("%w (in ConstraintTemplate %s)", err, object.GetName())
	}
	return t, nil
}

func (t *template) compile(source regoSource, path []string) error {
	version := ast.RegoV0
	if source.Version == "v1" {
		version = ast.RegoV1
	}
	modules := map[string]*ast.Module{}
	for i, text := range append([]string{source.Rego}, source.Libs...) {
		field := []string{"rego"}
		if i > 0 {
			field = []string{"libs", strconv.Itoa(i - 1)}
		}
		// Padding makes Rego's rows the file's lines, for the usual block scalar.
		padded := strings.Repeat("\n", t.doc.LineOf(slices.Concat(path, field)...)) + text
		module, err := ast.ParseModuleWithOpts(t.doc.File, padded, ast.ParserOptions{RegoVersion: version})
		if err != nil {
			return regoError(err)
		}
		modules[strconv.Itoa(i)] = module
	}
	compiler := newCompiler()
	if err := compileModules(compiler, modules); err != nil {
		return err
	}
	base := &program{compiler: compiler, data: ast.NewObject(), functions: newFunctionCache(compiler)}
	if t.program = base.withRules(modules["0"].Package, violationRule); t.program == nil {
		return t.doc.Errorf("its Rego defines no violation")
	}
	for _, ref := range reads.Reachable(compiler, t.program.refs()...).Data {
		if constantAt(ref, 1) != inventoryRoot && len(compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{})) == 0 && constantAt(ref, 1) != "lib" {
			return t.doc.Errorf("its Rego reads %s, and a template may read only data.inventory and its libs", ref.ConstantPrefix())
		}
	}
	return nil
}

// syncNeeds reads a list of requirements, each a list of alternatives, in JSON that has an extra pair of quotes.
func syncNeeds(annotation string) ([]Need, error) {
	annotation = strings.Trim(annotation, "\" \n")
	if annotation == "" {
		return nil, nil
	}
	var requirements [][]struct{ Groups, Versions, Kinds []string }
	if err := json.Unmarshal([]byte(annotation), &requirements); err != nil {
		return nil, err
	}
	needs := make([]Need, len(requirements))
	for i, alternatives := range requirements {
		for _, a := range alternatives {
			for _, group := range a.Groups {
				for _, version := range a.Versions {
					for _, kind := range a.Kinds {
						needs[i] = append(needs[i], Need{{Group: group, Version: version, Kind: kind}}...)
					}
				}
			}
		}
		if len(needs[i]) == 0 {
			return nil, errors.New("a requirement needs groups, versions and kinds")
		}
	}
	return needs, nil
}
