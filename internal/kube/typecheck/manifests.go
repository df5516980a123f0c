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

// Manifests refuses objects that would pass policies only because no cluster would take them, such as one with
// privileged: "true". It only warns of an unknown field, since there is no cluster to say that it does not know it either.
func Manifests(objects []plan.Object) (warnings []string, err error) {
	warnings, err = Identities(objects)
	if err != nil {
		return warnings, err
	}

	problems := checkFields(objects)
	for _, problem := range problems {
		if problem.Unknown {
			warnings = append(warnings, problem.String())
		}
	}
	return warnings, problems.Certain().Err()
}

// Warnings is [Manifests] for policies that judge any YAML, as conftest's do. It refuses nothing.
func Warnings(objects []plan.Object) (warnings []string, _ error) {
	for _, object := range objects {
		warning, problem := checkIdentity(object)
		if problem != nil {
			warning = problem.Error()
		}
		if warning != "" {
			warnings = append(warnings, warning)
		}
	}
	for _, problem := range checkFields(objects) {
		warnings = append(warnings, problem.String())
	}
	return warnings, nil
}

func checkFields(objects []plan.Object) Problems {
	declarations := make([]plan.Declaration, len(objects))
	for i, object := range objects {
		content := unstructured.Unstructured{Object: object.Content}
		declarations[i] = plan.Declaration{ID: content.GetKind() + "/" + content.GetName(), Props: object.Content, Origin: object.Origin}
	}
	return Check(declarations)
}

// Identities is the part of [Manifests] that refuses a kind or a name. No policy would match a misspelt kind.
func Identities(objects []plan.Object) (warnings []string, err error) {
	var problems []error
	for _, object := range objects {
		warning, problem := checkIdentity(object)
		problems = append(problems, problem)
		if warning != "" {
			warnings = append(warnings, warning)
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
