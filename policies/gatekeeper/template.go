package gatekeeper

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/internal/decode"
	"postern.dev/postern/policies/rego"
)

const gatekeeperTarget = "admission.k8s.gatekeeper.sh"

// A template is a compiled ConstraintTemplate.
type template struct {
	doc        document.Document
	kind       string
	schema     parameterSchema
	operations []string
	needs      []policies.Need
	// Either rego or cel is set.
	rego    *rego.Template
	cel     *celTemplate
	notices policies.Notices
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
	Targets []templateTarget
}

type templateTarget struct {
	regoSource
	Target     string
	Operations []string
	Code       []struct {
		Engine string
		Source struct {
			regoSource
			celSource
		}
	}
}

type regoSource struct {
	Rego    string
	Libs    []string
	Version string
}

// A templateCompiler holds what a set's templates share.
type templateCompiler struct {
	engine   *rego.Engine
	settings *config
	options  policies.Settings
}

func (c templateCompiler) compileAll(docs []document.Document) (map[string]*template, error) {
	compiled, err := inParallel(docs, c.compile)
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

func (c templateCompiler) compile(doc document.Document) (*template, error) {
	object := doc.Object()
	refuse := func(format string, args ...any) error {
		return doc.Errorf("%s %s: %s", object.GetKind(), object.GetName(), fmt.Sprintf(format, args...))
	}
	var spec templateSpec
	if err := decode.Loosely(object.Object["spec"], &spec); err != nil {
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
	validation := spec.CRD.Spec.Validation
	legacy := cmp.Or(validation.LegacySchema, new(object.GroupVersionKind().Version != "v1"))
	t := &template{doc: doc, kind: spec.CRD.Spec.Names.Kind, operations: target.Operations}
	t.schema = parameterSchema{openAPI: validation.OpenAPIV3Schema, legacy: *legacy}
	var err error
	if t.needs, err = syncNeeds(object.GetAnnotations()["metadata.gatekeeper.sh/requires-sync-data"]); err != nil {
		return nil, refuse("requires-sync-data: %v", err)
	}
	return t, c.compileCode(t, target)
}

// compileCode compiles only the code that will run.
func (c templateCompiler) compileCode(t *template, target templateTarget) (err error) {
	source, path := target.regoSource, []string{"spec", "targets", "0"}
	celIndex := -1
	for i, code := range target.Code {
		switch {
		case code.Engine == "Rego" && source.Rego == "":
			source, path = code.Source.regoSource, append(path, "code", strconv.Itoa(i), "source")
		case code.Engine == celEngine && celIndex < 0:
			celIndex = i
		}
	}

	switch {
	case celIndex >= 0 && (c.options.PreferCEL || source.Rego == ""):
		code, field := target.Code[celIndex].Source.celSource, fmt.Sprintf("spec.targets[0].code[%d].source", celIndex)
		t.notices = code.notices(t.doc, field)
		t.cel, err = code.compile(t.doc, field, c.options)
		return err
	case source.Rego == "":
		return objectError(t.doc, errors.New("it has no code for the engine Rego or "+celEngine))
	}
	if t.rego, err = c.engine.CompileTemplate(t.doc, source.modules(t.doc, path), source.Version == "v1"); err != nil {
		return fmt.Errorf("%w (in %s)", err, describe(t.doc))
	}
	t.notices = c.settings.missingProviders(t.doc, t.rego.Providers()...)
	return nil
}

// modules lists the Rego and its libraries. Path leads to the source in the document.
func (s regoSource) modules(doc document.Document, path []string) []rego.Embedded {
	lineOf := func(field ...string) int { return doc.LineOf(slices.Concat(path, field)...) }
	modules := []rego.Embedded{{Text: s.Rego, After: lineOf("rego")}}
	for i, library := range s.Libs {
		modules = append(modules, rego.Embedded{Text: library, After: lineOf("libs", strconv.Itoa(i))})
	}
	return modules
}

// syncNeeds reads a list of requirements, each a list of alternatives, in JSON that has an extra pair of quotes.
func syncNeeds(annotation string) ([]policies.Need, error) {
	annotation = strings.Trim(annotation, "\" \n")
	if annotation == "" {
		return nil, nil
	}
	var requirements [][]struct{ Groups, Versions, Kinds []string }
	if err := json.Unmarshal([]byte(annotation), &requirements); err != nil {
		return nil, err
	}
	needs := make([]policies.Need, len(requirements))
	for i, alternatives := range requirements {
		for _, a := range alternatives {
			for _, group := range a.Groups {
				for _, version := range a.Versions {
					for _, kind := range a.Kinds {
						needs[i] = append(needs[i], policies.Need{{Group: group, Version: version, Kind: kind}}...)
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
