package typecheck

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/plan"
)

// Manifests is [Survey.Manifests] for objects that are all at hand.
func Manifests(objects []plan.Object) (warnings []string, err error) {
	var survey Survey
	for _, object := range objects {
		survey.Add(object)
	}
	return survey.Manifests()
}

// A Survey gathers what is wrong with manifests, and keeps none of them. The zero value is ready.
type Survey struct {
	walker     walker
	identities []identityProblem
	fields     Problems
}

// An identityProblem has one of its fields set.
type identityProblem struct {
	warning string
	err     error
}

// Add looks at the next object.
func (s *Survey) Add(object plan.Object) {
	if warning, err := checkIdentity(object); warning != "" || err != nil {
		s.identities = append(s.identities, identityProblem{warning, err})
	}

	if s.walker == nil {
		s.walker = walker{}
	}
	content := unstructured.Unstructured{Object: object.Content}
	declaration := plan.Declaration{ID: content.GetKind() + "/" + content.GetName(), Props: object.Content, Origin: object.Origin}
	for _, problem := range s.walker.checkDeclaration(declaration) {
		problem.Declaration.Props = nil
		s.fields = append(s.fields, problem)
	}
}

// Manifests refuses objects that would pass policies only because no cluster would take them, such as one with
// privileged: "true". It only warns of an unknown field, since there is no cluster to say that it does not know it either.
func (s *Survey) Manifests() (warnings []string, err error) {
	warnings, err = s.Identities()
	if err != nil {
		return warnings, err
	}
	for _, problem := range s.fields {
		if problem.Unknown {
			warnings = append(warnings, problem.String())
		}
	}
	return warnings, s.fields.Certain().Err()
}

// Warnings is [Survey.Manifests] for policies that judge any YAML, as conftest's do. It refuses nothing.
func (s *Survey) Warnings() (warnings []string, _ error) {
	for _, problem := range s.identities {
		if problem.err != nil {
			problem.warning = problem.err.Error()
		}
		warnings = append(warnings, problem.warning)
	}
	for _, problem := range s.fields {
		warnings = append(warnings, problem.String())
	}
	return warnings, nil
}

// Identities is the part of [Survey.Manifests] that refuses a kind or a name. No policy would match a misspelt kind.
func (s *Survey) Identities() (warnings []string, err error) {
	var problems []error
	for _, problem := range s.identities {
		problems = append(problems, problem.err)
		if problem.warning != "" {
			warnings = append(warnings, problem.warning)
		}
	}
	return warnings, fault.Invalid.Wrap(errors.Join(problems...))
}

func checkIdentity(object plan.Object) (warning string, err error) {
	content := &unstructured.Unstructured{Object: object.Content}
	kind := content.GroupVersionKind()
	_, exists := kinds.Find(kind.Group, kind.Kind)
	meant, misplaced := kinds.Misplaced(kind.Group, kind.Kind)
	similar, misspelt := kinds.Misspelt(kind.Kind)
	at := object.Origin.At("kind")

	switch {
	case misplaced:
		return "", fmt.Errorf("%s: there is no %s in %s; did you mean %s?",
			object.Origin.At("apiVersion"), kind.Kind, content.GetAPIVersion(), path.Join(meant.Group, meant.Version))
	case misspelt && similar.Group == kind.Group:
		return "", fmt.Errorf("%s: %q is not a kind; did you mean %s?", at, kind.Kind, similar.Kind)
	case len(validation.IsDNS1035Label(strings.ToLower(kind.Kind))) > 0:
		return "", fmt.Errorf("%s: apiVersion %q and kind %q name no kind", at, object.Content["apiVersion"], object.Content["kind"])
	case !exists && !strings.Contains(kind.Group, "."): // a custom resource's group has a dot
		return "", fmt.Errorf("%s: Kubernetes has no kind %s in %s", at, kind.Kind, content.GetAPIVersion())
	case content.GetName() == "" && content.GetGenerateName() == "":
		return "", fmt.Errorf("%s: the %s needs a metadata.name, as a string", object.Origin.At("metadata.name"), kind.Kind)
	case !exists && kinds.IsBuiltinGroup(kind.Group): // these groups still gain kinds
		return fmt.Sprintf("%s: Kubernetes %s has no kind %s in %s", at, Release, kind.Kind, content.GetAPIVersion()), nil
	}
	return "", nil
}
