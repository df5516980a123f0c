package bundle

import (
	"encoding/hex"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/bundle"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/document/archive"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// PackOptions shape a bundle. All are optional.
type PackOptions struct {
	// Revision replaces the manifest's. With neither, it is a digest of the content.
	Revision string
	Signing  *Signing
}

// A Packed bundle is a .tar.gz that stock OPA also reads.
type Packed struct {
	Archive  []byte
	Revision string
	Files    []string
}

// Pack archives what the bundle kept of the files that it was parsed from, and the other objects that its policies use.
// The same files give the same bytes, unless the signature's algorithm is randomised.
func (b *Bundle) Pack(files Files, used []document.Document, isV0 func(policies.Module) bool, options PackOptions) (*Packed, error) {
	packed, err := b.keptFiles(files, used)
	if err != nil {
		return nil, err
	}
	manifest := b.manifest
	if options.Revision != "" {
		manifest.Revision = options.Revision
	} else if manifest.Revision == "" {
		digest := packed.digest()
		manifest.Revision = hex.EncodeToString(digest[:6])
	}
	stateRegoVersions(&manifest, b.content.Modules, isV0)
	if packed[bundle.ManifestExt], err = json.Marshal(manifest); err != nil {
		return nil, err
	}
	if options.Signing != nil {
		if packed[signaturesFile], err = options.Signing.sign(packed); err != nil {
			return nil, fault.Invalid.Errorf("sign the bundle: %w", err)
		}
	}

	// Names start with a slash, as opa build writes them, which the manifest's patterns count on.
	var entries []archive.File
	for _, name := range packed.paths() {
		entries = append(entries, archive.File{Name: "/" + name, Mode: 0o644, Content: packed[name]})
	}
	zipped, err := archive.TarGz(entries, archive.Options{})
	return &Packed{Archive: zipped, Revision: manifest.Revision, Files: packed.paths()}, err
}

// keptFiles is the bundle's Rego, data and resources as plain UTF-8. Of a YAML file it keeps only
// the resources, since a Secret or a test's fixture may share it.
func (b *Bundle) keptFiles(files Files, used []document.Document) (Files, error) {
	data, err := json.Marshal(b.content.Data)
	if err != nil {
		return nil, err
	}
	content := Files{"data.json": data}
	for _, module := range b.content.Modules {
		content[module.Path] = []byte(module.Text)
	}
	byFile := map[string][]document.Document{}
	for _, doc := range slices.Concat(b.content.Documents, used) {
		// Several policies may use one object.
		same := func(kept document.Document) bool {
			return kept.Line == doc.Line && reflect.DeepEqual(kept.Value, doc.Value)
		}
		if !slices.ContainsFunc(byFile[doc.File], same) {
			byFile[doc.File] = append(byFile[doc.File], doc)
		}
	}
	var built []any
	for _, name := range files.paths() {
		switch resources := byFile[b.display(name)]; {
		case len(resources) == 0:
		case b.built[b.display(name)], name == builtFile:
			built = append(built, values(resources)...)
		default:
			if content[name], err = onlyResources(name, files[name], resources); err != nil {
				return nil, err
			}
		}
	}
	if len(built) > 0 {
		content[builtFile], err = json.MarshalIndent(built, "", "  ")
	}
	return content, err
}

// onlyResources keeps a file as it was written, lines and comments too, unless it holds something else as well.
func onlyResources(name string, text []byte, resources []document.Document) ([]byte, error) {
	all, err := document.Parse(name, text)
	if err != nil {
		return nil, err
	}
	if len(document.Flatten(all)) == len(resources) {
		return document.Text(name, text)
	}
	return json.MarshalIndent(values(resources), "", "  ")
}

func values(docs []document.Document) []any {
	all := make([]any, len(docs))
	for i, doc := range docs {
		all[i] = doc.Value
	}
	return all
}

// stateRegoVersions writes down what Postern detects and OPA must be told.
func stateRegoVersions(manifest *bundle.Manifest, modules []policies.Module, isV0 func(policies.Module) bool) {
	manifest.SetRegoVersion(ast.RegoV1)
	manifest.FileRegoVersions = map[string]int{}
	for _, module := range modules {
		if isV0(module) {
			manifest.FileRegoVersions[literalGlob("/"+module.Path)] = 0
		}
	}
	if len(modules) > 0 && len(manifest.FileRegoVersions) == len(modules) {
		manifest.SetRegoVersion(ast.RegoV0)
		manifest.FileRegoVersions = nil
	}
}

func literalGlob(name string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`).Replace(name)
}
