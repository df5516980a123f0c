package cli

import (
	"context"
	"errors"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/typecheck"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

func (c *cli) readManifests(ctx context.Context, paths []string, flags checkFlags) ([]plan.Object, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	variables := plan.Variables{Values: map[string]string{}}
	for _, pair := range flags.variables {
		key, value, found := strings.Cut(pair, "=")
		if !found || key == "" {
			return nil, fault.Invalid.Errorf("--var: each must be KEY=VALUE")
		}
		variables.Values[key] = value
	}
	blueprint.Derive(variables.Values)
	objects, err := source.Read(ctx, paths, c.Stdin, source.Options{Exclude: flags.exclude, Variables: variables})
	if err != nil {
		return nil, err
	}

	var problems []error
	for i := range objects {
		if problem := c.checkIdentity(objects[i]); problem != nil {
			problems = append(problems, problem)
		} else if len(flags.variables) > 0 {
			problems = append(problems, expand(&objects[i], variables))
		}
	}
	return objects, fault.Invalid.Wrap(errors.Join(problems...))
}

func expand(object *plan.Object, variables plan.Variables) (err error) {
	object.Content, err = variables.Expand(object.Content)
	if err == nil {
		return nil
	}
	origin := object.Origin
	if located, ok := err.(interface{ Field() string }); ok {
		origin = origin.At(located.Field())
	}
	return fault.Invalid.Errorf("%s: %w", origin, err)
}

// checkIdentity refuses a kind or a name that no cluster would take. No policy would match such a kind, so it would pass.
func (c *cli) checkIdentity(object plan.Object) error {
	content := &unstructured.Unstructured{Object: object.Content}
	kind := content.GroupVersionKind()
	_, exists := kinds.Find(kind.Group, kind.Kind)
	meant, misplaced := kinds.Misplaced(kind.Group, kind.Kind)
	similar, misspelt := kinds.Misspelt(kind.Kind)
	at := object.Origin.At("kind")

	switch {
	case misplaced:
		return fault.Invalid.Errorf("%s: there is no %s in %s; did you mean %s?",
			object.Origin.At("apiVersion"), kind.Kind, content.GetAPIVersion(), path.Join(meant.Group, meant.Version))
	case misspelt && similar.Group == kind.Group:
		return fault.Invalid.Errorf("%s: %q is not a kind; did you mean %s?", at, kind.Kind, similar.Kind)
	case len(validation.IsDNS1035Label(strings.ToLower(kind.Kind))) > 0:
		return fault.Invalid.Errorf("%s: apiVersion %q and kind %q name no kind", at, object.Content["apiVersion"], object.Content["kind"])
	case !exists && !strings.Contains(kind.Group, "."): // a custom resource's group has a dot
		return fault.Invalid.Errorf("%s: Kubernetes has no kind %s in %s", at, kind.Kind, content.GetAPIVersion())
	case content.GetName() == "" && content.GetGenerateName() == "":
		return fault.Invalid.Errorf("%s: the %s needs a metadata.name, as a string", object.Origin.At("metadata.name"), kind.Kind)
	case !exists && kinds.IsBuiltinGroup(kind.Group): // these groups still gain kinds
		c.note("warning: %s: Kubernetes %s has no kind %s in %s", at, typecheck.Release, kind.Kind, content.GetAPIVersion())
	}
	return nil
}

// checkFields catches what would slip past a policy, such as privileged: "true".
func (c *cli) checkFields(objects []plan.Object) error {
	declarations := make([]plan.Declaration, len(objects))
	for i, object := range objects {
		content := unstructured.Unstructured{Object: object.Content}
		declarations[i] = plan.Declaration{ID: content.GetKind() + "/" + content.GetName(), Props: object.Content, Origin: object.Origin}
	}
	return c.checkTypes(declarations)
}

// checkTypes only warns of an unknown field, since there is no cluster to say that it does not know the field either.
func (c *cli) checkTypes(declarations []plan.Declaration) error {
	problems := typecheck.Check(declarations)
	for _, problem := range problems {
		if problem.Unknown {
			c.note("warning: %s", problem)
		}
	}
	return problems.Certain().Err()
}
