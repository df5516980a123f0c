// Package source turns a set of files into objects: plain YAML and JSON,
// kustomizations and Helm charts, from disk, a request or a forge's archive.
//
// The files are untrusted. Whatever they refer to must be among them, but for the charts in Helm.Repositories.
// Start at Tree.Load. Read, Upload.Load and FromArchive each lead there from one kind of input.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/source/chartrepo"
	"postern.dev/postern/plan"
)

// Limits on the files that one set of manifests is made of.
const (
	MaxFiles = 10_000
	MaxBytes = 32 << 20
	// MaxValues is for Options.MaxValues, in a process that must keep to a memory limit.
	MaxValues = 500_000
)

// renderTimeout is how long Helm or Kustomize may take over one folder.
const renderTimeout = 30 * time.Second

// maxProblems is how many bad files one error names.
const maxProblems = 20

// Options say how to read a set of files. The zero value will do.
type Options struct {
	// Exclude holds patterns for files and folders to pass over.
	Exclude []string
	// Folder is what Exclude is relative to in an Upload, whose Paths do not say which folder they were found in.
	Folder string
	// Variables go into Helm's values. Elsewhere they are left for the plan.
	Variables plan.Variables
	Helm      Helm
	// MaxObjects, if set, is the most that the caller can use. A kustomization with more is refused before it is built.
	MaxObjects int
	// MaxValues, if set, bounds the keys and values in the files and in what they render.
	MaxValues int
	// Charts fetches published charts. If it is nil, dependencies must be among the files. Helm.Chart needs one.
	Charts *chartrepo.Fetcher
	// Environment is what charts see. If it is nil, each is rendered as an install, with no cluster.
	Environment Environment
}

func (o Options) namespace() string { return cmp.Or(o.Variables.Values["namespace"], "default") }

// Load reads the objects under some of the tree's paths, or under its root if
// there are none. It reports every bad file, and refuses an empty set.
func (t *Tree) Load(ctx context.Context, paths []string, options Options) ([]plan.Object, error) {
	if options.Helm.IsPublished() {
		return t.loadPublished(ctx, options)
	}
	return gather(func(each func(plan.Object)) error { return t.loadEach(ctx, paths, options, each) })
}

func gather(read func(each func(plan.Object)) error) ([]plan.Object, error) {
	var objects []plan.Object
	if err := read(func(object plan.Object) { objects = append(objects, object) }); err != nil {
		return nil, err
	}
	return objects, nil
}

// loadEach hands on each object as it is read. An error may come after some objects.
func (t *Tree) loadEach(ctx context.Context, paths []string, options Options, each func(plan.Object)) error {
	if len(paths) == 0 {
		paths = []string{"."}
	}
	entries, err := t.entries(paths, options.Exclude)
	if err != nil {
		return err
	}
	var found bool
	var problems []error
	files := &loader{files: t}
	files.aliases.MaxValues = options.MaxValues
	files.aliases.Reserve = func(bytes int64) error { return memory.Reserve(ctx, bytes) }
	for _, entry := range entries {
		err := load(ctx, files, entry, options, func(object plan.Object) {
			found = true
			each(object)
		})
		switch {
		case err == nil:
		case fault.KindOf(err) != fault.Invalid:
			return err
		case len(problems) < maxProblems:
			problems = append(problems, err)
		}
	}
	if len(problems) == 0 && !found {
		return noObjects(paths)
	}
	return errors.Join(problems...)
}

func (t *Tree) entries(paths, exclude []string) ([]entry, error) {
	var entries []entry
	seen := map[entry]bool{}
	for _, given := range paths {
		name, err := cleanName(given)
		if err != nil {
			return nil, err
		}
		found, err := findEntries(t, name, name, exclude)
		if err != nil {
			return nil, err
		}
		for _, entry := range found {
			if !seen[entry] {
				seen[entry] = true
				entries = append(entries, entry)
			}
		}
	}
	return entries, nil
}

func load(ctx context.Context, from *loader, entry entry, options Options, each func(plan.Object)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var rendered []plan.Object
	var err error
	switch entry.format {
	case kustomization:
		rendered, err = kustomize(ctx, from, entry.name, options, false)
	case chart:
		rendered, err = renderChart(ctx, from, entry.name, options)
	default:
		return loadFile(from, entry.name, each)
	}
	for _, object := range rendered {
		each(object)
	}
	return err
}

func loadFile(from *loader, name string, each func(plan.Object)) error {
	data, err := from.read(name)
	if err != nil {
		return err
	}
	err = from.parser().EachObject(name, data, func(doc document.Document) {
		if isPolicyTest(doc) {
			return
		}
		object := plan.Object{Content: doc.Object().Object, Origin: originOf(doc)}
		if key, line := doc.RepeatedKey(); line > 0 {
			object.Warning = fmt.Sprintf("the key %.60q appears again at %s:%d, and only the last counts", key, doc.File, line)
		}
		each(object)
	})
	if fault.KindOf(err) == fault.Invalid {
		return explainForeign(name, data, err)
	}
	return err
}

func originOf(doc document.Document) plan.Origin {
	return plan.Origin{File: doc.File, Line: doc.Line, FieldLine: doc.FieldLines()}
}

func noObjects(paths []string) error {
	if slices.Equal(paths, []string{"."}) {
		return fault.Invalid.Errorf("no objects in the files; manifests are named *.yaml, *.yml or *.json")
	}
	return fault.Invalid.Errorf("no objects in %s", strings.Join(paths[:min(len(paths), 5)], ", "))
}
