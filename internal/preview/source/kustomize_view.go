package source

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/filesys"

	"postern.dev/postern/internal/document"
)

// A kustomizeView is the only file system that Kustomize sees: read-only, with
// text decoded and variables hidden, and each kustomization checked first.
type kustomizeView struct {
	cancelled func() error
	from      *loader
	root      string
	tokens    *tokens
	// verbatim files are a generator's data, whose bytes must stay as they are.
	verbatim  map[string]bool
	documents map[string][]document.Document
	inline    []string
	refusal   error
}

func nameOf(absolute string) string {
	return path.Join(".", path.Join("/", filepath.ToSlash(absolute)))
}

func (v *kustomizeView) ReadFile(absolute string) ([]byte, error) {
	name := nameOf(absolute)
	if v.refusal != nil {
		return nil, v.refusal
	}
	if v.from.typeOf(name) != regular {
		return nil, fs.ErrNotExist
	}
	data, err := v.prepare(name)
	v.refusal = err
	return data, err
}

func (v *kustomizeView) prepare(name string) ([]byte, error) {
	if err := v.cancelled(); err != nil {
		return nil, err
	}
	data, err := v.from.read(name)
	switch {
	case err != nil:
		return nil, err
	case isKustomization(path.Base(name)):
		return v.checkKustomization(name, data)
	case !v.verbatim[name]:
		data, err = document.Text(name, data)
	}
	return v.tokens.hide(data), err
}

func (v *kustomizeView) IsDir(absolute string) bool { return v.from.typeOf(nameOf(absolute)) == folder }

func (v *kustomizeView) Exists(absolute string) bool {
	return v.from.typeOf(nameOf(absolute)) != missing
}

func (v *kustomizeView) CleanedAbs(absolute string) (filesys.ConfirmedDir, string, error) {
	name := nameOf(absolute)
	switch v.from.typeOf(name) {
	case folder:
		return filesys.ConfirmedDir(filepath.FromSlash(path.Join("/", name))), "", nil
	case regular:
		return filesys.ConfirmedDir(filepath.FromSlash(path.Join("/", path.Dir(name)))), path.Base(name), nil
	}
	return "", "", notFound(strings.TrimPrefix(absolute, "/"))
}

// A build needs none of the rest.

func (*kustomizeView) Create(string) (filesys.File, error)  { return nil, errors.ErrUnsupported }
func (*kustomizeView) Open(string) (filesys.File, error)    { return nil, errors.ErrUnsupported }
func (*kustomizeView) ReadDir(string) ([]string, error)     { return nil, errors.ErrUnsupported }
func (*kustomizeView) Glob(string) ([]string, error)        { return nil, errors.ErrUnsupported }
func (*kustomizeView) Mkdir(string) error                   { return errors.ErrUnsupported }
func (*kustomizeView) MkdirAll(string) error                { return errors.ErrUnsupported }
func (*kustomizeView) RemoveAll(string) error               { return errors.ErrUnsupported }
func (*kustomizeView) WriteFile(string, []byte) error       { return errors.ErrUnsupported }
func (*kustomizeView) Walk(string, filepath.WalkFunc) error { return errors.ErrUnsupported }
