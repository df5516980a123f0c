package policytest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/typecheck"
	"postern.dev/postern/plan"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/load"
)

const builtinPrefix = "builtin:"

func (r *Report) addChainTest(ctx context.Context, t *chainTest, options Options) {
	build := sync.OnceValues(func() (*admission.Evaluator, error) { return t.newEvaluator(ctx, options.Settings) })
	for i, c := range t.Cases {
		name := strings.TrimPrefix(t.source.Object().GetName()+"/"+c.Name, "/")
		result := TestResult{Name: name, File: t.source.File, Line: t.lineOf(i)}
		switch {
		case !options.Only.MatchString(name):
		case c.Skip:
			r.add(result, true, nil)
		default:
			evaluator, err := build()
			if err == nil {
				result.Output, err = t.runCase(ctx, evaluator, c)
			}
			r.add(result, false, err)
		}
	}
}

// newEvaluator loads the test's policies as serving would.
func (t *chainTest) newEvaluator(ctx context.Context, settings policies.Settings) (*admission.Evaluator, error) {
	sources := t.Policies
	if len(sources) == 0 {
		sources = []string{"."}
	}
	var bundles []*bundle.Bundle
	for _, source := range sources {
		if !strings.HasPrefix(source, builtinPrefix) {
			source = filepath.Join(filepath.Dir(t.source.File), source)
		}
		files, err := bundle.ReadLocal(source)
		if err != nil {
			return nil, err
		}
		parsed, err := load.Parse(source, files)
		if err != nil {
			return nil, err
		}
		bundles = append(bundles, parsed)
	}

	set, err := load.Compile(settings, bundles...)
	if err != nil {
		return nil, err
	}
	if len(set.Policies) == 0 {
		return nil, fmt.Errorf("policies: there is no policy in %s", strings.Join(sources, ", "))
	}
	if err := set.Notices.Err(); err != nil {
		return nil, err
	}
	declare(ctx, set)
	now, _ := t.now() // it was checked when the file was read
	return admission.New(admission.Options{Policies: admission.Fixed(set), Now: func() time.Time { return now }})
}

// runCase gives the explanation of the policies that bear on the case, and an error for each thing that differed.
func (t *chainTest) runCase(ctx context.Context, evaluator *admission.Evaluator, c chainCase) ([]string, error) {
	object, objectErr := t.readOne("object", c.Object)
	old, oldErr := t.readOne("oldObject", c.OldObject)
	patched, patchedErr := t.readOne("patched", c.Expect.Patched)
	inventory, inventoryErr := t.read("inventory", slices.Concat(t.Inventory, c.Inventory)...)
	if err := errors.Join(objectErr, oldErr, patchedErr, inventoryErr); err != nil {
		return nil, err
	}
	// A case that expects no denial would pass on a misspelt kind, or a field of the wrong type.
	if _, err := typecheck.Manifests([]plan.Object{{Content: object, Origin: plan.Origin{File: t.source.File}}}); err != nil {
		return nil, err
	}

	checked, err := evaluator.Check(ctx, []map[string]any{object}, admission.CheckOptions{
		Templates: c.operation() != match.Delete, Inventory: inventory, User: c.User, Groups: c.Groups,
		Operation: c.operation(), Old: old, Explain: &admission.ExplainOptions{Print: true},
	})
	if err != nil {
		return nil, err
	}
	got := checked[0]
	shown := slices.DeleteFunc(slices.Clone(got.Explanations), func(e admission.Explanation) bool { return !c.Expect.concerns(e) })
	return report.ExplanationLines(shown), errors.Join(c.Expect.compare(got), comparePatched(patched, got, inventory))
}

// fixtures lists the files of the cases' objects and inventory.
func (t *chainTest) fixtures() (files []string) {
	refs := slices.Clone(t.Inventory)
	for _, c := range t.Cases {
		refs = append(append(refs, c.Object, c.OldObject, c.Expect.Patched), c.Inventory...)
	}
	for _, ref := range refs {
		if name, isFile := ref.file(); isFile {
			files = append(files, filepath.Join(filepath.Dir(t.source.File), name))
		}
	}
	return files
}

func (t *chainTest) read(key string, refs ...objectRef) ([]map[string]any, error) {
	var objects []map[string]any
	for _, ref := range refs {
		docs, err := t.documents(key, ref)
		if err != nil {
			return nil, err
		}
		for _, doc := range docs {
			objects = append(objects, doc.Object().Object)
		}
	}
	return objects, nil
}

func (t *chainTest) documents(key string, ref objectRef) ([]document.Document, error) {
	if name, isFile := ref.file(); isFile {
		return readBeside(t.source, key, name)
	}
	return document.Objects(key, ref.RawMessage)
}

// readOne gives nil if the case does not have the key.
func (t *chainTest) readOne(key string, ref objectRef) (map[string]any, error) {
	if !ref.isSet() {
		return nil, nil
	}
	objects, err := t.read(key, ref)
	if err != nil {
		return nil, err
	}
	if len(objects) != 1 {
		return nil, fmt.Errorf("%s: it holds %d objects, and must hold one", key, len(objects))
	}
	return objects[0], nil
}
