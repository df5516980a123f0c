// Package bundle reads policy sources: folders, files, archives, bundle services and OCI registries, in OPA's
// bundle format. A [Source] follows one of them, and [Parse] sorts its files into Rego, data and documents.
// It compiles nothing.
package bundle

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/loader/filter"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// Files are a bundle's content, by slash-separated paths with no leading slash.
type Files map[string][]byte

func (f Files) paths() []string { return slices.Sorted(maps.Keys(f)) }

func (f Files) digest() (sum [sha256.Size]byte) {
	hash := sha256.New()
	for _, name := range f.paths() {
		_, _ = fmt.Fprintf(hash, "%q %d\n", name, len(f[name]))
		hash.Write(f[name])
	}
	hash.Sum(sum[:0])
	return sum
}

// A Bundle is one source's content, parsed but not yet compiled.
type Bundle struct {
	Source string
	// Revision is the one that the manifest states, if any.
	Revision string
	// Unlisted holds, by kustomization, the documents below it that it does not use. They are not loaded.
	Unlisted map[string][]document.Document

	// built has the shown name of each file whose documents a kustomization may have changed.
	built    map[string]bool
	digest   [sha256.Size]byte
	content  policies.Content
	manifest bundle.Manifest
	released bool
}

// Release frees the parsed content, which takes several times the room of its files. [Merge] refuses the bundle from then on.
func (b *Bundle) Release() { b.content, b.Unlisted, b.released = policies.Content{}, nil, true }

// Parse reads Rego, data files, and those documents of any other YAML or JSON that keep chooses.
// A folder with a kustomization is built, and that takes the place of its YAML.
// It leaves out Rego tests and checks no signature. Errors name files under source.
func Parse(source string, files Files, keep func(document.Document) bool) (*Bundle, error) {
	b := &Bundle{Source: source, digest: files.digest(), Unlisted: map[string][]document.Document{}, built: map[string]bool{}}
	if err := b.readData(files); err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	var errs []error
	for _, name := range files.paths() {
		switch {
		case isRegoTest(name), isOPAFile(name), isHidden(name), IsOutside(name):
		case isRegoFile(name):
			module, err := b.readModule(name, files[name])
			b.content.Modules = append(b.content.Modules, module)
			errs = append(errs, err)
		case files.kustomizationOver(name) == name:
			errs = append(errs, b.build(name, files, keep))
		case isManifestFile(name) && files.kustomizationOver(name) == "":
			errs = append(errs, b.readDocuments(name, files[name], keep))
		}
	}
	if _, compiled := files[bundle.WasmFile]; compiled && len(b.content.Modules) == 0 {
		errs = append(errs, fmt.Errorf("%s: Postern does not run Wasm; build the bundle with its Rego", b.display(bundle.WasmFile)))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	return b, nil
}

// ParseWithTests gives a source's Rego and data, and its Rego tests. Other YAML, often a test's bad example, is left out.
func ParseWithTests(source string, files Files) (b *Bundle, tests []policies.Module, err error) {
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return !isRegoFile(name) && !isOPAFile(name) })
	if b, err = Parse(source, files, nil); err != nil {
		return nil, nil, err
	}
	for _, name := range files.paths() {
		if !isRegoTest(name) || isHidden(name) || IsOutside(name) {
			continue
		}
		test, err := b.readModule(name, files[name])
		if err != nil {
			return nil, nil, fault.Invalid.Wrap(err)
		}
		test.Roots = nil // tests are never served, so they may live anywhere
		tests = append(tests, test)
	}
	return b, tests, nil
}

// Documents is [Parse] for only the YAML and JSON, as it was written. It passes over files that do not parse.
func Documents(source string, files Files, keep func(document.Document) bool) policies.Content {
	b := &Bundle{Source: source}
	for _, name := range files.paths() {
		if isManifestFile(name) && !isOPAFile(name) && !isHidden(name) && !IsOutside(name) {
			_ = b.readDocuments(name, files[name], keep)
		}
	}
	return b.content
}

// ErrEmpty is the error of a source that adds nothing to the policies, and so is likely the wrong one.
var ErrEmpty = errors.New("it holds no Rego, data, template, constraint or exception")

// IsEmpty reports whether the bundle has no Rego, no data and no Kubernetes object.
func (b *Bundle) IsEmpty() bool { return b.hasOnlyOthers() && len(b.content.Others) == 0 }

func (b *Bundle) hasOnlyOthers() bool {
	return len(b.content.Modules)+len(b.content.Documents)+len(b.content.Data) == 0
}

// Contributes is false of a bundle that holds only objects which the set neither uses nor has a notice about.
func (b *Bundle) Contributes(set *policies.Set) bool {
	if !b.hasOnlyOthers() || b.IsEmpty() {
		return true
	}
	return slices.ContainsFunc(b.content.Others, func(doc document.Document) bool {
		return slices.ContainsFunc(set.Used, func(used document.Document) bool { return used.File == doc.File }) ||
			slices.ContainsFunc(set.Notices, func(notice policies.Notice) bool { return notice.File == doc.File })
	})
}

// isOPAFile reports whether OPA's bundle reader gives the file a meaning, Rego aside.
func isOPAFile(name string) bool {
	return name == bundle.ManifestExt || name == bundle.ManifestProtoExt || name == "patch.json" ||
		slices.Contains([]string{"data.json", "data.yaml", "data.yml"}, path.Base(name))
}

func isRegoFile(name string) bool { return strings.EqualFold(path.Ext(name), bundle.RegoExt) }

func isRegoTest(name string) bool {
	return strings.HasSuffix(strings.ToLower(name), "_test"+bundle.RegoExt)
}

func isManifestFile(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

// isHidden covers the signatures, editors' lock files, and the ._ files that macOS adds to archives.
func isHidden(name string) bool { return strings.HasPrefix(path.Base(name), ".") }

// display names a file for people.
func (b *Bundle) display(name string) string {
	switch {
	case strings.HasPrefix(b.Source, builtinScheme):
		return builtinScheme + name
	case b.Source == ".", b.Source == "":
		return name
	case IsOutside(name):
		return path.Join(b.Source, name)
	case path.Base(b.Source) == name && path.Ext(name) != "":
		return b.Source
	}
	return strings.TrimSuffix(b.Source, "/") + "/" + name
}

// readData has OPA read the manifest and the data files.
func (b *Bundle) readData(files Files) error {
	loader := new(memoryLoader)
	for _, name := range files.paths() {
		if !isOPAFile(name) || IsOutside(name) {
			continue
		}
		content := files[name]
		if name != bundle.ManifestProtoExt {
			var err error
			if content, err = document.Text(b.display(name), content); err != nil {
				return err
			}
		}
		loader.files = append(loader.files, bundle.NewDescriptor(name, "/"+name, bytes.NewReader(content)))
	}
	read, err := bundle.NewCustomReader(loader).WithSkipBundleVerification(true).Read()
	if err != nil {
		return b.dataError(files, err)
	}
	if read.Type() == bundle.DeltaBundleType {
		return fmt.Errorf("%s: delta bundles are not supported", b.Source)
	}
	b.Revision, b.manifest, b.content.Data = read.Manifest.Revision, read.Manifest, read.Data
	return nil
}

// dataError finds the line, which OPA does not give.
func (b *Bundle) dataError(files Files, err error) error {
	for _, name := range files.paths() {
		if isOPAFile(name) && name != bundle.ManifestProtoExt {
			if _, located := document.ParseYAML12(b.display(name), files[name]); located != nil {
				return located
			}
		}
	}
	return fmt.Errorf("%s: %w", b.Source, err)
}

func (b *Bundle) readModule(name string, content []byte) (policies.Module, error) {
	module := policies.Module{File: b.display(name), Path: name, Roots: *b.manifest.Roots}
	text, err := document.Text(module.File, content)
	if err != nil {
		return module, err
	}
	module.Text = string(text)

	version, err := b.manifest.RegoVersionForFile("/" + name)
	if err != nil {
		return module, fmt.Errorf("%s: %w", module.File, err)
	}
	if version != ast.RegoUndefined {
		module.Version = new(version.Int())
	}
	return module, nil
}

func (b *Bundle) readDocuments(name string, content []byte, keep func(document.Document) bool) error {
	docs, err := document.Parse(b.display(name), content)
	if errors.Is(err, document.ErrJSONComment) && !bytes.Contains(content, []byte(`"kind"`)) {
		return nil // an editor's or a linter's settings
	}
	b.addDocuments(document.Flatten(docs), keep)
	return err
}

func (b *Bundle) addDocuments(docs []document.Document, keep func(document.Document) bool) {
	for _, doc := range docs {
		switch {
		case keep(doc):
			b.content.Documents = append(b.content.Documents, doc)
		case doc.Object().GetKind() != "":
			b.content.Others = append(b.content.Others, doc)
		}
	}
}

// A memoryLoader hands OPA's reader files that are already in memory.
type memoryLoader struct{ files []*bundle.Descriptor }

func (l *memoryLoader) NextFile() (*bundle.Descriptor, error) {
	if len(l.files) == 0 {
		return nil, io.EOF
	}
	next := l.files[0]
	l.files = l.files[1:]
	return next, nil
}

func (l *memoryLoader) WithFilter(filter.LoaderFilter) bundle.DirectoryLoader   { return l }
func (l *memoryLoader) WithPathFormat(bundle.PathFormat) bundle.DirectoryLoader { return l }
func (l *memoryLoader) WithSizeLimitBytes(int64) bundle.DirectoryLoader         { return l }
func (l *memoryLoader) WithFollowSymlinks(bool) bundle.DirectoryLoader          { return l }
