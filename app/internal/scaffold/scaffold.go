// Package scaffold writes a new Go module whose main is a whole Postern. Start at Write.
package scaffold

import (
	"bytes"
	"cmp"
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
	modulePath    = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*(/[\w~-]([\w.~-]*[\w~-])?)*$`)
	posternHeader = regexp.MustCompile(`(?m)^module postern\.dev/postern\s*$`)
	notInName     = regexp.MustCompile(`[^a-z0-9]+`)
)

// Options say what to write.
type Options struct {
	Dir string
	// ModulePath defaults to example.com/ and the module's name.
	ModulePath string
	// Checkout, if set, is the folder that Postern's source is taken from.
	Checkout string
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
type values struct{ Name, ModulePath, Checkout string }

// Write writes every file, or none if one of them is already there.
func Write(options Options) (Written, error) {
	filled, err := options.resolve()
	if err != nil {
		return Written{}, fault.Invalid.Wrap(err)
	}
	files, err := render(filled)
	if err != nil {
		return Written{}, err
	}

	written := Written{Dir: options.Dir, Name: filled.Name, Files: slices.Sorted(maps.Keys(files))}
	written.Next = []string{"go mod tidy", "go test ./...", "go run . test policies", "go run . dev --sandbox"}
	if filled.Checkout == "" {
		written.Next = slices.Insert(written.Next, 0, "go mod edit -replace "+posternModule+"=PATH/TO/YOUR/CHECKOUT")
	}

	for _, name := range written.Files {
		switch _, err := os.Lstat(filepath.Join(options.Dir, name)); {
		case err == nil:
			return Written{}, fault.Invalid.Errorf("%s already exists, so nothing was written", filepath.Join(options.Dir, name))
		case !errors.Is(err, fs.ErrNotExist):
			return Written{}, fault.Invalid.Wrap(err)
		}
	}
	for _, name := range written.Files {
		path := filepath.Join(options.Dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return Written{}, err
		}
		if err := os.WriteFile(path, files[name], 0o666); err != nil {
			return Written{}, err
		}
	}
	return written, nil
}

func (o Options) resolve() (values, error) {
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return values{}, err
	}
	v := values{Name: strings.Trim(notInName.ReplaceAllString(strings.ToLower(filepath.Base(dir)), "-"), "-")}
	if naming.Module(v.Name).Validate() != nil {
		v.Name = "my-module"
	}
	v.ModulePath = cmp.Or(o.ModulePath, "example.com/"+v.Name)
	if !modulePath.MatchString(v.ModulePath) || v.ModulePath == posternModule {
		return values{}, fmt.Errorf("--module: %q is not a path for a new Go module, such as example.com/platform/guardrails", v.ModulePath)
	}
	if o.Checkout == "" {
		return v, nil
	}

	goMod, err := os.ReadFile(filepath.Join(o.Checkout, "go.mod"))
	if err != nil || !posternHeader.Match(goMod) {
		return values{}, fmt.Errorf("--checkout: %s has no go.mod for %s", o.Checkout, posternModule)
	}
	v.Checkout, err = filepath.Abs(o.Checkout)
	return v, err
}

func render(filled values) (map[string][]byte, error) {
	files := map[string][]byte{}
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
