package policies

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

	digest    [sha256.Size]byte
	modules   []bundle.ModuleFile
	data      ast.Object
	resources []document.Document
}

// ParseBundle reads Rego, data files, and the templates, constraints and exceptions in any other
// YAML or JSON. It leaves out Rego tests and checks no signature. Errors name files under source.
func ParseBundle(source string, files Files) (*Bundle, error) {
	b := &Bundle{Source: source, digest: files.digest()}
	manifest, err := b.readData(files)
	if err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	var errs []error
	for _, name := range files.paths() {
		switch {
		case isRegoTest(name), isOPAFile(name), isHidden(name):
		case isRegoFile(name):
			errs = append(errs, b.readModule(name, files[name], manifest))
		case isManifestFile(name):
			errs = append(errs, b.readResources(name, files[name]))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	return b, nil
}

// DocumentBundle makes a bundle of templates, constraints and exceptions that are already parsed.
func DocumentBundle(source string, docs ...document.Document) *Bundle {
	return &Bundle{Source: source, data: ast.NewObject(), resources: slices.DeleteFunc(slices.Clone(docs), func(doc document.Document) bool {
		return !isResource(doc)
	})}
}

func (b *Bundle) isEmpty() bool { return len(b.modules)+len(b.resources)+b.data.Len() == 0 }

// isOPAFile reports whether OPA's bundle reader gives the file a meaning, Rego aside.
func isOPAFile(name string) bool {
	return name == bundle.ManifestExt || name == bundle.ManifestProtoExt || name == "patch.json" ||
		slices.Contains([]string{"data.json", "data.yaml", "data.yml"}, path.Base(name))
}

func isRegoFile(name string) bool { return strings.EqualFold(path.Ext(name), bundle.RegoExt) }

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
	case path.Base(b.Source) == name && path.Ext(name) != "":
		return b.Source
	}
	return strings.TrimSuffix(b.Source, "/") + "/" + name
}

// readData has OPA read the manifest and the data files.
func (b *Bundle) readData(files Files) (*bundle.Manifest, error) {
	loader := new(memoryLoader)
	for _, name := range files.paths() {
		if !isOPAFile(name) {
			continue
		}
		content := files[name]
		if name != bundle.ManifestProtoExt {
			var err error
			if content, err = document.Text(b.display(name), content); err != nil {
				return nil, err
			}
		}
		loader.files = append(loader.files, bundle.NewDescriptor(name, "/"+name, bytes.NewReader(content)))
	}
	read, err := bundle.NewCustomReader(loader).WithSkipBundleVerification(true).Read()
	if err != nil {
		return nil, b.dataError(files, err)
	}
	if read.Type() == bundle.DeltaBundleType {
		return nil, fmt.Errorf("%s: delta bundles are not supported", b.Source)
	}
	data, err := ast.InterfaceToValue(read.Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.Source, err)
	}
	b.Revision, b.data = read.Manifest.Revision, data.(ast.Object)
	return &read.Manifest, nil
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

// readModule parses each file by itself, so that v0 and v1 can be mixed without a manifest.
func (b *Bundle) readModule(name string, content []byte, manifest *bundle.Manifest) error {
	file := b.display(name)
	source, err := document.Text(file, content)
	if err != nil {
		return err
	}
	version, err := manifest.RegoVersionForFile("/" + name)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	module, err := parseModule(file, source, version)
	if err != nil {
		return err
	}
	if location, err := module.Package.Path.Ptr(); err == nil && !bundle.RootPathsContain(*manifest.Roots, location) {
		return fmt.Errorf("%s%s is outside the manifest's roots %q", position(module.Package.Location), module.Package, *manifest.Roots)
	}
	b.modules = append(b.modules, bundle.ModuleFile{URL: file, Path: name, Raw: source, Parsed: module})
	return checkPackageBlocks(module, source)
}

func (b *Bundle) readResources(name string, content []byte) error {
	docs, err := document.Parse(b.display(name), content)
	for _, doc := range document.Flatten(docs) {
		if isResource(doc) {
			b.resources = append(b.resources, doc)
		}
	}
	return err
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
