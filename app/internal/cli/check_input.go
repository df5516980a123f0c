package cli

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/valyala/fastjson"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/kube/typecheck"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
	"postern.dev/postern/policies"
)

// fewObjects is how many a check judges on one core and holds as they were read. For so few, doing otherwise costs more than it saves.
const fewObjects = 256

// manifests are the objects of a check. None is judged until all have been read, since any may be malformed,
// or be the Namespace or the definition of another. Meanwhile they are held as JSON, which is a tenth of the size.
type manifests []manifest

type manifest struct {
	kind   string
	origin plan.Origin
	// One of these is set.
	content map[string]any
	json    []byte
}

func (m *manifests) add(read plan.Object) {
	added := manifest{kind: object.String(read.Content, "kind"), origin: read.Origin, content: read.Content}
	if len(*m) >= fewObjects {
		if data, err := json.Marshal(read.Content); err == nil { // if not, judging it will say so
			added.content, added.json = nil, data
		}
	}
	*m = append(*m, added)
}

func (m manifests) Len() int          { return len(m) }
func (m manifests) Kind(i int) string { return m[i].kind }

var parsers fastjson.ParserPool

func (m manifests) Object(i int) map[string]any {
	if m[i].json == nil {
		return m[i].content
	}
	parser := parsers.Get()
	defer parsers.Put(parser)
	parsed, _ := parser.ParseBytes(m[i].json) // add wrote it, of a document that is not too deep
	content, _ := policies.DecodeJSON(parsed).(map[string]any)
	return content
}

func (m manifests) contents() []map[string]any {
	all := make([]map[string]any, len(m))
	for i := range m {
		all[i] = m.Object(i)
	}
	return all
}

func (m manifests) files() []string {
	files := make([]string, len(m))
	for i, each := range m {
		files[i] = each.origin.File
	}
	return files
}

// A manifestCheck is [typecheck.Survey.Manifests], [typecheck.Survey.Warnings] or [typecheck.Survey.Identities].
type manifestCheck func(*typecheck.Survey) (warnings []string, err error)

func (c *cli) readManifests(ctx context.Context, paths []string, flags checkFlags, check manifestCheck) (manifests, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	variables, err := checkVariables(flags.variables)
	if err != nil {
		return nil, err
	}

	c.progress.show("reading")
	var all manifests
	var survey typecheck.Survey
	var problems []error
	err = source.ReadEach(ctx, paths, c.Stdin, source.Options{Exclude: flags.exclude, Variables: variables}, func(read plan.Object) {
		if len(flags.variables) > 0 {
			problems = append(problems, expand(&read, variables))
		}
		survey.Add(read)
		all.add(read)
		c.progress.show("reading: %d objects", len(all))
	})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(problems...); err != nil {
		return nil, fault.Invalid.Wrap(err)
	}

	warnings, err := check(&survey)
	for _, warning := range warnings {
		c.note("warning: %s", warning)
	}
	return all, err
}

func checkVariables(pairs []string) (plan.Variables, error) {
	variables := plan.Variables{Values: map[string]string{}, Secret: blueprint.HiddenSecret}
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if !found || key == "" {
			return variables, fault.Invalid.Errorf("--var: each must be KEY=VALUE")
		}
		variables.Values[key] = value
	}
	blueprint.Derive(variables.Values)
	return variables, nil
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
