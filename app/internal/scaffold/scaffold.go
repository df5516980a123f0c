// Package scaffold writes a new Go module whose main is a whole Postern. Start at Write.
package scaffold

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
)

const posternModule = "postern.dev/postern"

// The files end in .tmpl, so that Go does not take them for a module and its source.
//
//go:embed template
var templates embed.FS

var (
	modulePath = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*(/[\w~-]([\w.~-]*[\w~-])?)*$`)
	notInName  = regexp.MustCompile(`[^a-z0-9]+`)
)

// Options say what to write.
type Options struct {
	Dir string
	// ModulePath defaults to example.com/ and the module's name.
	ModulePath string
	// Checkout, if set, is the folder that Postern's source is taken from.
	Checkout string
	// Git is a repository to take it from instead, at the commit, tag or branch Ref.
	Git, Ref string
}

// Written is a new module.
type Written struct {
	Dir   string   `json:"dir"`
	Name  string   `json:"name"`
	Files []string `json:"files"`
	// Next holds the commands that build and test it.
	Next []string `json:"next"`
}

// values fill the templates.
type values struct{ Name, ModulePath, Source, Requirements string }

// Write writes every file, or none if one of them is already there.
func Write(ctx context.Context, options Options) (Written, error) {
	filled, err := options.resolve()
	if err != nil {
		return Written{}, fault.Invalid.Wrap(err)
	}
	source, err := options.readPostern(ctx)
	if err != nil {
		return Written{}, fault.Invalid.Wrap(err)
	}
	filled.Requirements = source.requirements()
	files, err := render(filled)
	if err != nil {
		return Written{}, err
	}

	written := Written{Dir: options.Dir, Name: filled.Name, Files: slices.Sorted(maps.Keys(files))}
	written.Next = []string{"go mod tidy", "go test ./...", "go run . test policies", "go run . dev --sandbox"}
	if source == nil {
		written.Next = slices.Insert(written.Next, 0, "postern init . --update --git URL --ref TAG")
	} else {
		files["go.sum"] = source["go.sum"]
		written.Files = append(written.Files, "go.sum", sourceFolder)
	}

	for _, name := range written.Files {
		switch _, err := os.Lstat(filepath.Join(options.Dir, name)); {
		case err == nil:
			return Written{}, fault.Invalid.Errorf("%s already exists, so nothing was written", filepath.Join(options.Dir, name))
		case !errors.Is(err, fs.ErrNotExist):
			return Written{}, fault.Invalid.Wrap(err)
		}
	}
	return written, errors.Join(files.write(options.Dir), source.write(filepath.Join(options.Dir, sourceFolder)))
}

func (o Options) resolve() (values, error) {
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return values{}, err
	}
	v := values{Source: sourceFolder, Name: strings.Trim(notInName.ReplaceAllString(strings.ToLower(filepath.Base(dir)), "-"), "-")}
	if naming.Module(v.Name).Validate() != nil {
		v.Name = "my-module"
	}
	v.ModulePath = cmp.Or(o.ModulePath, "example.com/"+v.Name)
	if !modulePath.MatchString(v.ModulePath) || v.ModulePath == posternModule {
		return values{}, fmt.Errorf("--module: %q is not a path for a new Go module, such as example.com/platform/guardrails", v.ModulePath)
	}
	return v, nil
}

func render(filled values) (tree, error) {
	files := tree{}
	err := fs.WalkDir(templates, "template", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		parsed, err := template.ParseFS(templates, path)
		if err != nil {
			return err
		}
		var text bytes.Buffer
		err = parsed.Execute(&text, filled)
		files[strings.TrimSuffix(strings.TrimPrefix(path, "template/"), ".tmpl")] = text.Bytes()
		return err
	})
	return files, err
}
