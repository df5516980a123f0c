package cli

import (
	"context"
	"errors"
	"strings"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/typecheck"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

// A manifestCheck is [typecheck.Manifests], [typecheck.Warnings] or [typecheck.Identities].
type manifestCheck func([]plan.Object) (warnings []string, err error)

func (c *cli) readManifests(ctx context.Context, paths []string, flags checkFlags, check manifestCheck) ([]plan.Object, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	variables := plan.Variables{Values: map[string]string{}, Secret: blueprint.HiddenSecret}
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
		if len(flags.variables) > 0 {
			problems = append(problems, expand(&objects[i], variables))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, fault.Invalid.Wrap(err)
	}

	warnings, err := check(objects)
	for _, warning := range warnings {
		c.note("warning: %s", warning)
	}
	return objects, err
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
