package policies

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/util"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
)

// BuildOptions shape a bundle. All are optional.
type BuildOptions struct {
	// Revision replaces the manifest's. With neither, it is a digest of the content.
	Revision string
	Signing  *Signing
}

// Signing says how a bundle is signed.
type Signing struct {
	// Key is a PEM private key, or the secret of an HMAC.
	Key       string
	Algorithm string
	KeyID     string
	Scope     string
}

// A Built bundle is a .tar.gz that stock OPA also reads.
type Built struct {
	Archive  []byte
	Revision string
	Files    []string
	// Set is what the bundle compiles to.
	Set *Set
}

// Build packs what serving would load from the files, and refuses what it would refuse.
// The same files give the same bytes, unless the signature's algorithm is randomised.
func Build(source string, files Files, options BuildOptions) (*Built, error) {
	parsed, err := ParseBundle(source, files)
	if err != nil {
		return nil, err
	}
	if parsed.isEmpty() {
		return nil, fault.Invalid.Errorf("%s holds no Rego, data, templates, constraints or exceptions", source)
	}
	set, err := Compile(Limits{}, parsed)
	if err != nil {
		return nil, err
	}
	packed, err := parsed.content(files)
	if err != nil {
		return nil, err
	}
	manifest, err := parsed.readData(files)
	if err != nil {
		return nil, err
	}
	if options.Revision != "" {
		manifest.Revision = options.Revision
	} else if manifest.Revision == "" {
		digest := packed.digest()
		manifest.Revision = hex.EncodeToString(digest[:6])
	}
	stateRegoVersions(manifest, parsed.modules)
	if packed[bundle.ManifestExt], err = json.Marshal(manifest); err != nil {
		return nil, err
	}
	if options.Signing != nil {
		if packed[signaturesFile], err = options.Signing.sign(packed); err != nil {
			return nil, fault.Invalid.Errorf("sign the bundle: %w", err)
		}
	}
	archive, err := packed.archive()
	return &Built{Archive: archive, Revision: manifest.Revision, Files: packed.paths(), Set: set}, err
}

// content is the bundle's Rego, data and resources as plain UTF-8. Of a YAML file it keeps only
// the resources, since a Secret or a test's fixture may share it.
func (b *Bundle) content(files Files) (Files, error) {
	data, err := ast.JSON(b.data)
	if err != nil {
		return nil, err
	}
	content := Files{}
	if content["data.json"], err = json.Marshal(data); err != nil {
		return nil, err
	}
	for _, module := range b.modules {
		content[module.Path] = module.Raw
	}
	byFile := map[string][]document.Document{}
	for _, doc := range b.resources {
		byFile[doc.File] = append(byFile[doc.File], doc)
	}
	for name, text := range files {
		if resources := byFile[b.display(name)]; len(resources) > 0 {
			if content[name], err = onlyResources(name, text, resources); err != nil {
				return nil, err
			}
		}
	}
	return content, nil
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
	values := make([]any, len(resources))
	for i, resource := range resources {
		values[i] = resource.Value
	}
	return json.MarshalIndent(values, "", "  ")
}

// stateRegoVersions writes down what Postern detects and OPA must be told.
func stateRegoVersions(manifest *bundle.Manifest, modules []bundle.ModuleFile) {
	isV0 := func(module bundle.ModuleFile) bool { return module.Parsed.RegoVersionSpan().Min() == ast.RegoV0 }
	manifest.SetRegoVersion(ast.RegoV1)
	manifest.FileRegoVersions = map[string]int{}
	for _, module := range modules {
		if isV0(module) {
			manifest.FileRegoVersions[literalGlob("/"+module.Path)] = 0
		}
	}
	if len(modules) > 0 && !slices.ContainsFunc(modules, func(module bundle.ModuleFile) bool { return !isV0(module) }) {
		manifest.SetRegoVersion(ast.RegoV0)
		manifest.FileRegoVersions = nil
	}
}

func literalGlob(name string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`).Replace(name)
}

// sign makes the token itself, because OPA's signer covers only Rego and data, and not templates or constraints.
func (s Signing) sign(files Files) ([]byte, error) {
	method := jwt.GetSigningMethod(s.Algorithm)
	if method == nil || method == jwt.SigningMethodNone {
		return nil, fmt.Errorf("%q is not an algorithm, such as RS256, PS256, ES256, EdDSA or HS256", s.Algorithm)
	}
	key, err := s.privateKey(method)
	if err != nil {
		return nil, err
	}
	hashes, err := hashFiles(files)
	if err != nil {
		return nil, err
	}
	claims := jwt.MapClaims{"files": hashes}
	if s.Scope != "" {
		claims["scope"] = s.Scope
	}
	token := jwt.NewWithClaims(method, claims)
	token.Header["kid"] = s.KeyID
	signed, err := token.SignedString(key)
	if errors.Is(err, jwt.ErrInvalidKeyType) || errors.Is(err, jwt.ErrInvalidKey) {
		return nil, fmt.Errorf("the key is not one for %s", s.Algorithm)
	} else if err != nil {
		return nil, err
	}
	return json.Marshal(bundle.SignaturesConfig{Signatures: []string{signed}})
}

func (s Signing) privateKey(method jwt.SigningMethod) (any, error) {
	_, symmetric := method.(*jwt.SigningMethodHMAC)
	start := strings.Index(s.Key, "-----BEGIN")
	switch {
	case symmetric && start >= 0:
		return nil, fmt.Errorf("%s takes a shared secret, not a PEM key", s.Algorithm)
	case symmetric:
		return []byte(s.Key), nil
	case start < 0:
		return nil, fmt.Errorf("%s takes a PEM private key", s.Algorithm)
	}
	// openssl ecparam writes a block of parameters before the key.
	start = max(start, strings.Index(s.Key, "-----BEGIN EC PRIVATE KEY"))
	return bundle.NewSigningConfig(s.Key[start:], s.Algorithm, "").GetPrivateKey()
}

func hashFiles(files Files) ([]bundle.FileInfo, error) {
	hasher, err := bundle.NewSignatureHasher(bundle.SHA256)
	if err != nil {
		return nil, err
	}
	var hashes []bundle.FileInfo
	for _, name := range files.paths() {
		var content any = files[name]
		if bundle.IsStructuredDoc(name) {
			content = nil
			if err := util.Unmarshal(files[name], &content); err != nil {
				return nil, err
			}
		}
		hash, err := hasher.HashFile(content)
		if err != nil {
			return nil, err
		}
		hashes = append(hashes, bundle.NewFile(name, hex.EncodeToString(hash), bundle.SHA256.String()))
	}
	return hashes, nil
}

// archive names files with a leading slash, as opa build does, which the manifest's patterns count on.
func (f Files) archive() ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	entries := tar.NewWriter(zipper)
	for _, name := range f.paths() {
		if err := entries.WriteHeader(&tar.Header{Name: "/" + name, Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(f[name]))}); err != nil {
			return nil, err
		}
		if _, err := entries.Write(f[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(entries.Close(), zipper.Close())
	return packed.Bytes(), err
}
